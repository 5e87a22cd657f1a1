#pragma once

#include "leaves.hpp"

NEARVOTE_KERNEL_BEGIN

// The value nearest to 0 in [least, greatest]: a gap to an interval, from the gaps to its ends.
NEARVOTE_INLINE Floats gap_to_interval(Floats least, Floats greatest) {
  return max(min(greatest, Floats{}), least);
}

// Tight bounding boxes over the leaves, with one child per lane so that a vector tests a whole
// node. The children of node i are kLanes * i onwards in the level below; those of level 0 are
// leaves. A node is laid out [column][low, high][child], and a missing child is infinitely far
// away.
template <class Coordinate>
class BoxTree {
 public:
  BoxTree(const Leaves<Coordinate>& leaves, std::size_t columns, const Execution& execution)
      : columns_(columns) {
    std::size_t children = leaves.count();
    do {
      const std::size_t level = levels_.size();
      const std::size_t nodes = ceil_div(children, kLanes);
      levels_.emplace_back(nodes * node_size());
      const auto fill = [&](std::size_t begin, std::size_t end) {
        for (std::size_t child = begin * kLanes; child < end * kLanes; ++child) {
          Coordinate* place = &levels_[level][child / kLanes * node_size() + child % kLanes];
          for (std::size_t j = 0; j < columns; ++j) {
            const Interval interval = child >= children ? Interval()
                                      : level == 0      ? leaf_interval(leaves.leaf(child), j)
                                                        : node_interval(level - 1, child, j);
            place[2 * j * kLanes] = interval.low;
            place[(2 * j + 1) * kLanes] = interval.high;
          }
        }
      };
      parallel_ranges(nodes, node_size() * kLeafSize / 2, execution, fill);
      children = nodes;
    } while (children > 1);
  }

  std::size_t level_count() const { return levels_.size(); }

  std::size_t memory_bytes() const {
    std::size_t bytes = 0;
    for (const auto& level : levels_) bytes += bytes_of(level);
    return bytes;
  }

  template <class Norm>
  NEARVOTE_INLINE Floats child_keys(const Norm& norm, std::size_t level, std::size_t node,
                                    const Coordinate* query) const {
    const Coordinate* boxes = &levels_[level][node * node_size()];
    return norm.template keys<1>(columns_, [&](std::size_t j, std::size_t) NEARVOTE_INLINE_LAMBDA {
      const Coordinate* lows = boxes + 2 * j * kLanes;
      return gap_to_interval(differences(lows, query[j]), differences(lows + kLanes, query[j]));
    })[0];
  }

 private:
  struct Interval {
    Coordinate low = kInfinity;
    Coordinate high = -kInfinity;
  };

  std::size_t node_size() const { return 2 * columns_ * kLanes; }

  static Interval leaf_interval(const Coordinate* leaf, std::size_t column) {
    Interval interval;
    const Coordinate* values = leaf + column * kLeafSize;
    for (std::size_t i = 0; i < kLeafSize && values[i] < kInfinity; ++i) {
      interval = {std::min(interval.low, values[i]), std::max(interval.high, values[i])};
    }
    return interval;
  }

  Interval node_interval(std::size_t level, std::size_t node, std::size_t column) const {
    const Coordinate* lows = &levels_[level][node * node_size() + 2 * column * kLanes];
    return {*std::min_element(lows, lows + kLanes),
            *std::max_element(lows + kLanes, lows + 2 * kLanes)};
  }

  std::size_t columns_;
  std::vector<Buffer<Coordinate>> levels_;
};

NEARVOTE_KERNEL_END
