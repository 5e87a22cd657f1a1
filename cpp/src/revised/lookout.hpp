#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "nearvote/index.hpp"

namespace nearvote {

// A lookout tells whether a query has any of a few dense points nearby. It is a plain KD tree, and
// takes a fraction of the time of a search, because it need not find the nearest.
class Lookout {
 public:
  // With more columns, a search of the base takes long enough to hide one of the added points.
  static constexpr std::size_t kMostColumns = 8;

  static bool can_watch(const Index& index);
  explicit Lookout(const Index& index);

  // A distance that none of the points within `reach` of the query is nearer than, or infinity if
  // there is no such point. `reach` is a plain distance, and the result is in the metric's form.
  double gap(const Matrix& queries, std::size_t row, double reach) const;

 private:
  using Place = std::array<double, kMostColumns>;
  static constexpr std::size_t kLeafPoints = 8;
  struct Split {
    double value = 0;
    std::size_t column = 0;
  };

  static Place place_of(const Matrix& rows, std::size_t row);
  void build(std::size_t node, std::span<Place> points);
  double least_ratio(std::size_t node, const Place& query, const Place& per_reach) const;

  std::size_t columns_;
  DistanceForm form_;
  bool is_round_;  // whether the metric is never below the Euclidean one
  Place stretches_ = {};
  // The root is node 1, and the children of node i are 2i and 2i + 1. The leaves follow the splits.
  std::vector<Split> splits_;
  std::vector<double> leaves_;  // [leaf][column][point], filled up with repeats
};

}  // namespace nearvote
