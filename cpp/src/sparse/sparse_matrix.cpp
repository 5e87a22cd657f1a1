#include "nearvote/sparse_matrix.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>

#include "nearvote/matrix.hpp"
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

}  // namespace nearvote
