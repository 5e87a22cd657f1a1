#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "nearvote/execution.hpp"

namespace nearvote {

inline constexpr std::size_t kMaxSparseColumns = UINT32_MAX;

// A sparse row is the stored cells of one row, with their columns ascending.
struct SparseRow {
  std::span<const std::uint32_t> columns;
  std::span<const double> values;

  std::size_t size() const { return columns.size(); }
};

// A sparse matrix is a borrowed table in compressed rows: row i has the cells from starts[i] up to
// starts[i + 1].
class SparseMatrix {
 public:
  SparseMatrix() = default;
  // Throws std::invalid_argument unless each row's columns ascend and lie below `width`, and every
  // value is within kMaxMagnitude.
  SparseMatrix(std::span<const std::size_t> starts, std::span<const std::uint32_t> columns,
               std::span<const double> values, std::size_t width);

  std::size_t rows() const { return starts_.empty() ? 0 : starts_.size() - 1; }
  std::size_t columns() const { return width_; }
  SparseRow row(std::size_t index) const {
    const std::size_t size = starts_[index + 1] - starts_[index];
    return {cells_.columns.subspan(starts_[index], size),
            cells_.values.subspan(starts_[index], size)};
  }
  // The cells of all rows, one row after another.
  const SparseRow& cells() const { return cells_; }

 private:
  std::span<const std::size_t> starts_;
  SparseRow cells_;
  std::size_t width_ = 0;
};

// Each row gets the hash that it would have as a row of a Matrix.
void hash_rows(const SparseMatrix& matrix, std::span<std::uint64_t> hashes,
               const Execution& execution);

}  // namespace nearvote
