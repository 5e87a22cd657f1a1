#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "nearvote/buffer.hpp"
#include "nearvote/index.hpp"

namespace nearvote {

// A box tree finds the shards that may hold a query's neighbours, from the bounding box of each.
// A node stands for a run of boxes and its children for the halves, so it prunes best where boxes
// with close numbers lie close together.
class BoxTree {
 public:
  // `corners` has each box's least value in every column, and then its greatest.
  BoxTree(std::span<const double> corners, std::size_t columns, const Metric& metric);

  // Each query puts the boxes in an order of its own, nearest first, which its limit does not
  // change. It visits `count` of them from place `first` on, except those beyond its limit. The
  // result lists each box's visitors. A negative limit passes the query over.
  std::vector<Buffer<std::uint32_t>> queries_by_box(std::span<const double> queries,
                                                    std::span<const double> limits,
                                                    std::size_t first, std::size_t count) const;

 private:
  // A node is the boxes from `begin` to `end`. The children of number i are 2i and 2i + 1.
  struct Node {
    std::size_t number;
    std::size_t begin;
    std::size_t end;

    bool is_leaf() const { return end - begin == 1; }
    Node low() const { return {2 * number, begin, (begin + end) / 2}; }
    Node high() const { return {2 * number + 1, (begin + end) / 2, end}; }
  };

  Node root() const { return {1, 0, box_count_}; }
  void enclose(const Node& node, std::span<const double> corners);
  // No more than the distance that an index reports to any point in the node, rounding included.
  double gap(const double* query, const Node& node) const;

  std::size_t columns_;
  std::size_t box_count_;
  double p_;
  std::vector<double> factors_;  // by column: what its weight makes of a difference
  std::vector<double> corners_;  // by node
};

}  // namespace nearvote
