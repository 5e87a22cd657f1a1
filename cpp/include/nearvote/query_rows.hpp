#pragma once

// The forms in which the kinds of index take their queries.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>

#include "nearvote/matrix.hpp"
#include "nearvote/sparse_matrix.hpp"

namespace nearvote {

// A bit matrix is a borrowed table of bits, eight to a byte. Each row starts on a new byte, and the
// bits that fill its last one are 0.
class BitMatrix {
 public:
  BitMatrix(const std::uint8_t* bytes, std::size_t rows, std::size_t columns)
      : bytes_(bytes), rows_(rows), columns_(columns) {}

  std::size_t rows() const { return rows_; }
  std::size_t columns() const { return columns_; }
  std::size_t row_bytes() const { return (columns_ + 7) / 8; }
  std::span<const std::uint8_t> row(std::size_t index) const {
    return {bytes_ + index * row_bytes(), row_bytes()};
  }

 private:
  const std::uint8_t* bytes_;
  std::size_t rows_;
  std::size_t columns_;
};

// A distance block has a row for each of some queries, and a column for each training row. A sparse
// one is a graph: the cells that it leaves out are farther than those that it stores.
using DistanceBlock = std::variant<Matrix, SparseMatrix>;

// Distance rows are queries known by their distances to the training rows. The caller supplies
// those a block at a time, so they need never be in memory all at once. Every index takes them.
class DistanceRows {
 public:
  using Reader = std::function<void(const DistanceBlock&)>;
  // A lender calls the reader with the block of these queries, on the thread that called it.
  using Lender = std::function<void(std::span<const std::size_t>, const Reader&)>;

  DistanceRows(std::size_t rows, std::size_t columns, std::size_t rows_per_block, Lender lender)
      : rows_(rows),
        columns_(columns),
        rows_per_block_(rows_per_block),
        lender_(std::move(lender)) {
    if (rows_per_block == 0) throw std::invalid_argument("A block must have at least one row.");
  }

  std::size_t rows() const { return rows_; }
  std::size_t columns() const { return columns_; }
  std::size_t rows_per_block() const { return rows_per_block_; }
  void lend(std::span<const std::size_t> rows, const Reader& reader) const {
    lender_(rows, reader);
  }

 private:
  std::size_t rows_;
  std::size_t columns_;
  std::size_t rows_per_block_;
  Lender lender_;
};

using QueryRows = std::variant<Matrix, SparseMatrix, BitMatrix, DistanceRows>;

inline std::size_t row_count_of(const QueryRows& queries) {
  return std::visit([](const auto& form) { return form.rows(); }, queries);
}

// The queries, which must be in this form and have this many columns.
template <class Form>
const Form& queries_as(const QueryRows& queries, std::size_t columns) {
  const Form* form = std::get_if<Form>(&queries);
  if (!form) throw std::invalid_argument("The queries are not in the form that this index takes.");
  if (form->columns() != columns) {
    throw std::invalid_argument("X has " + std::to_string(form->columns()) +
                                " features, but the index is expecting " + std::to_string(columns) +
                                " features as input.");
  }
  return *form;
}

}  // namespace nearvote
