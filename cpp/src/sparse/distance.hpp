#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "nearvote/sparse_index.hpp"

namespace nearvote {

// A unit scale takes the values of a row to those of its direction, of length 1. Dividing by the
// largest value first keeps the squares in range, and gives multiples of a row the same direction.
struct UnitScale {
  double largest = 1;
  double length = 1;

  double operator()(double value) const { return value / largest / length; }
};

// This is the float64 formula of the dense index, on sparse rows. A zero adds nothing to a sum, so
// adding the other terms in the dense order gives the same bits. Each thread needs its own.
class SparseDistance {
 public:
  explicit SparseDistance(std::size_t columns) : columns_(columns) {}

  UnitScale unit_scale(const SparseRow& row);

  // The distance between the rows' directions, or exactly the root of 2 if they share no column.
  double chord(const SparseRow& a, UnitScale a_scale, const SparseRow& b, UnitScale b_scale);
  double euclidean(const SparseRow& a, const SparseRow& b);
  double manhattan(const SparseRow& a, const SparseRow& b);

  // A term is what one column adds to a sum.
  struct Term {
    std::uint32_t column;
    double value;
  };

 private:
  template <class Function>
  void list_terms(const SparseRow& a, const SparseRow& b, Function term);
  template <class Gap>
  double root_of_squares(const SparseRow& a, const SparseRow& b, Gap gap);
  double sum_of_terms() const;

  std::size_t columns_;
  std::vector<Term> terms_;
};

}  // namespace nearvote
