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
  // there is no such point. Both are plain distances.
  double gap(const Matrix& queries, std::size_t row, double reach) const;

 private:
  using Place = std::array<double, kMostColumns>;
  // A node is the middle one of a range, and splits the rest of the range along `column`.
  struct Node {
    Place place = {};
    std::size_t column = 0;
  };

  static Place place_of(const Matrix& rows, std::size_t row);
  void split(std::span<Node> nodes) const;
  double least_ratio(std::span<const Node> nodes, const Place& query, const Place& per_reach) const;

  std::size_t columns_;
  bool is_round_;  // whether the metric is never below the Euclidean one
  Place stretches_ = {};
  std::vector<Node> nodes_;
};

}  // namespace nearvote
