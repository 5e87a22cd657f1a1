#pragma once

#include <cstdint>
#include <span>

#include "nearvote/buffer.hpp"
#include "nearvote/index.hpp"

namespace nearvote {

inline constexpr std::size_t kLeafSize = 32;

// These are the queries of one search of the dense index: some rows of a matrix, or all of them.
struct Queries {
  Matrix matrix;
  Subset rows = {};
  // The matrix is Index::points(), and a query's own point does not count towards the demand.
  bool own_points = false;
  // Where the point set is projected: the coordinates of the queries from `first_projected` on.
  Matrix projected = {};
  std::size_t first_projected = 0;

  std::size_t size() const { return rows ? rows->size() : matrix.rows(); }
  std::size_t row(std::size_t query) const { return rows ? (*rows)[query] : query; }
};

// A query, and the leaf in which it would lie.
struct Ticket {
  std::size_t query;
  std::size_t home_leaf;
};

// The KD splits that both algorithms share. Each cuts at a power-of-two number of leaves, so every
// leaf but the last is full and every aligned run of 2^i leaves is a cell: no pointers are needed.
class Partition {
 public:
  Partition() = default;
  // Puts `order`, a list of distinct rows, into leaf order. A column counts by its stretch.
  Partition(const Matrix& rows, std::span<const double> stretches, std::span<std::uint32_t> order,
            const Execution& execution);

  // Tickets for `count` queries from `first` on, with nearby queries next to each other.
  Buffer<Ticket> route(const Queries& queries, std::size_t first, std::size_t count,
                       const Execution& execution) const;

  std::size_t memory_bytes() const { return bytes_of(splits_); }

  struct Split {
    double value;
    std::size_t column;
  };

 private:
  int depth_ = 0;
  Buffer<Split> splits_;  // the root is 1, and the children of i are 2i and 2i + 1
};

}  // namespace nearvote
