#include "nearvote/sparse_matrix.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>

#include "nearvote/matrix.hpp"
#include "support/cell_hash.hpp"
#include "support/parallel.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

[[noreturn]] void refuse(double value, std::size_t row, std::size_t column) {
  const char* what = std::isfinite(value) ? "a value beyond the supported range of +-1e150"
                     : std::isnan(value)  ? "NaN"
                                          : "infinity";
  throw std::invalid_argument(std::string("Input X contains ") + what + " at row " +
                              std::to_string(row) + ", column " + std::to_string(column) + ".");
}

}  // namespace

SparseMatrix::SparseMatrix(std::span<const std::size_t> starts,
                           std::span<const std::uint32_t> columns, std::span<const double> values,
                           std::size_t width)
    : starts_(starts), cells_{columns, values}, width_(width) {
  require(width <= kMaxSparseColumns, "At most 4,294,967,295 sparse columns are supported.");
  require(!starts.empty() && starts.front() == 0 && starts.back() == values.size() &&
              columns.size() == values.size() && std::ranges::is_sorted(starts),
          "The rows of a sparse matrix must cover its cells in order.");
  for (std::size_t i = 0; i < rows(); ++i) {
    const SparseRow cells = row(i);
    require(
        std::ranges::adjacent_find(cells.columns, std::greater_equal()) == cells.columns.end() &&
            (cells.size() == 0 || cells.columns.back() < width),
        "The columns of a sparse row must ascend and lie within the matrix.");
    for (std::size_t j = 0; j < cells.size(); ++j) {
      if (!(std::abs(cells.values[j]) <= kMaxMagnitude))
        refuse(cells.values[j], i, cells.columns[j]);
    }
  }
}

void hash_rows(const SparseMatrix& matrix, std::span<std::uint64_t> hashes,
               const Execution& execution) {
  require(hashes.size() == matrix.rows(), "There must be room for one hash per row.");
  std::uint64_t of_zeros = 0;  // no Matrix is wider than this loop goes
  for (std::size_t j = 0; j < std::min(matrix.columns(), kMaxColumns); ++j)
    of_zeros += cell_hash(0, j);
  const std::size_t row_size = matrix.cells().size() / (matrix.rows() + 1);
  parallel_ranges(matrix.rows(), row_size, execution, [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) {
      const SparseRow row = matrix.row(i);
      hashes[i] = of_zeros;
      for (std::size_t j = 0; j < row.size(); ++j) {
        hashes[i] += cell_hash(row.values[j], row.columns[j]) - cell_hash(0, row.columns[j]);
      }
    }
  });
}

}  // namespace nearvote
