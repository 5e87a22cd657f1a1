#pragma once

#include "norms.hpp"

NEARVOTE_KERNEL_BEGIN

inline constexpr std::size_t kLeafVectors = kLeafSize / kLanes;

// Writes a point's frame coordinates, `stride` floats apart.
NEARVOTE_INLINE void place_point(const PointSet& set, std::size_t point, float* out,
                                 std::size_t stride) {
  const auto place_row = [&](const auto* row) {
    for (std::size_t j = 0; j < set.points.columns(); ++j) {
      out[j * stride] = static_cast<float>(set.frame.place(row[j], j));
    }
  };
  set.points.is_float() ? place_row(set.points.row<float>(point))
                        : place_row(set.points.row<double>(point));
}

template <std::size_t kCount>
NEARVOTE_INLINE bool any_at_most(const Tile<kCount>& tile, Floats limit) {
  Floats least = tile[0];
  NEARVOTE_UNROLL
  for (std::size_t v = 1; v < kCount; ++v) least = min(least, tile[v]);
  return lanes_at_most(least, limit) != 0;
}

// The points in frame coordinates, laid out [leaf][column][point of the leaf]. The last leaf is
// padded with infinity.
class Leaves {
 public:
  Leaves(const PointSet& set, const Execution& execution)
      : columns_(set.points.columns()),
        count_(ceil_div(set.points.rows(), kLeafSize)),
        values_(count_ * columns_ * kLeafSize) {
    std::fill_n(leaf(count_ - 1), columns_ * kLeafSize, kInfinity);
    const auto fill = [&](std::size_t begin, std::size_t end) {
      const std::size_t last = std::min(end * kLeafSize, set.points.rows());
      for (std::size_t point = begin * kLeafSize; point < last; ++point) {
        place_point(set, point, leaf(point / kLeafSize) + point % kLeafSize, kLeafSize);
      }
    };
    parallel_ranges(count_, columns_ * kLeafSize, execution, fill);
  }

  std::size_t count() const { return count_; }
  std::size_t memory_bytes() const { return bytes_of(values_); }
  const float* leaf(std::size_t index) const { return &values_[index * columns_ * kLeafSize]; }

  template <class Norm>
  NEARVOTE_INLINE Tile<kLeafVectors> keys(const Norm& norm, std::size_t index,
                                          const float* query) const {
    const float* values = leaf(index);
    return norm.template keys<kLeafVectors>(columns_, [&](std::size_t j, std::size_t v) {
      return splat(query[j]) - load(values + j * kLeafSize + v * kLanes);
    });
  }

 private:
  float* leaf(std::size_t index) { return &values_[index * columns_ * kLeafSize]; }

  std::size_t columns_;
  std::size_t count_;
  Buffer<float> values_;
};

NEARVOTE_KERNEL_END
