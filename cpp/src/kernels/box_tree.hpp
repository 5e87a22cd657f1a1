#pragma once

#include "leaves.hpp"

NEARVOTE_KERNEL_BEGIN

// How far `x` lies outside [low, high].
NEARVOTE_INLINE Floats gap_to_interval(Floats x, Floats low, Floats high) {
  return x - min(max(x, low), high);
}

// Tight bounding boxes over the leaves, with one child per lane so that a vector tests a whole
// node. The children of node i are kLanes * i onwards in the level below; those of level 0 are
// leaves. A node is laid out [column][low, high][child], and a missing child is infinitely far
// away.
class BoxTree {
 public:
  BoxTree(const Leaves& leaves, std::size_t columns, const Execution& execution)
      : columns_(columns) {
    std::size_t children = leaves.count();
    do {
      const std::size_t level = levels_.size();
      const std::size_t nodes = ceil_div(children, kLanes);
      levels_.emplace_back(nodes * node_size());
      const auto fill = [&](std::size_t begin, std::size_t end) {
        for (std::size_t child = begin * kLanes; child < end * kLanes; ++child) {
          for (std::size_t j = 0; j < columns; ++j) {
            const auto [low, high] = child >= children ? Interval{kInfinity, -kInfinity}
                                     : level == 0      ? leaf_interval(leaves, child, j)
                                                       : node_interval(level - 1, child, j);
            float* place = &levels_[level][child / kLanes * node_size() + child % kLanes];
            place[2 * j * kLanes] = low;
            place[(2 * j + 1) * kLanes] = high;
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
                                    const float* query) const {
    const float* boxes = &levels_[level][node * node_size()];
    return norm.template keys<1>(columns_, [&](std::size_t j, std::size_t) {
      const float* lows = boxes + 2 * j * kLanes;
      return gap_to_interval(splat(query[j]), load(lows), load(lows + kLanes));
    })[0];
  }

 private:
  using Interval = std::pair<float, float>;

  std::size_t node_size() const { return 2 * columns_ * kLanes; }

  static Interval leaf_interval(const Leaves& leaves, std::size_t leaf, std::size_t column) {
    Floats low = splat(kInfinity);
    Floats high = splat(-kInfinity);
    for (std::size_t v = 0; v < kLeafVectors; ++v) {
      const Floats values = load(leaves.leaf(leaf) + column * kLeafSize + v * kLanes);
      low = min(low, values);
      high = max(high, values < kInfinity ? values : -values);
    }
    return {fold<Fold::least>(low)[0], fold<Fold::greatest>(high)[0]};
  }

  Interval node_interval(std::size_t level, std::size_t node, std::size_t column) const {
    const float* lows = &levels_[level][node * node_size() + 2 * column * kLanes];
    return {fold<Fold::least>(load(lows))[0], fold<Fold::greatest>(load(lows + kLanes))[0]};
  }

  std::size_t columns_;
  std::vector<Buffer<float>> levels_;
};

NEARVOTE_KERNEL_END
