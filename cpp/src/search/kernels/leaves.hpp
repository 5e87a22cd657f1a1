#pragma once

#include "norms.hpp"

NEARVOTE_KERNEL_BEGIN

inline constexpr std::size_t kLeafVectors = kLeafSize / kLanes;

// Writes a point's frame coordinates, kStride values apart.
template <std::size_t kStride, class Coordinate>
NEARVOTE_INLINE void place_point(const PointSet& set, std::size_t point, Coordinate* out) {
  const auto place_row = [&](const auto* row) NEARVOTE_INLINE_LAMBDA {
    for (std::size_t j = 0, columns = set.points.columns(); j < columns; ++j) {
      out[j * kStride] = static_cast<Coordinate>(set.frame.place(row[j], j));
    }
  };
  set.points.is_float() ? place_row(set.points.row<float>(point))
                        : place_row(set.points.row<double>(point));
}

// The points in frame coordinates, laid out [leaf][column][point of the leaf]. The last leaf is
// padded with infinity. Coordinates are double only where float32 would blur nearby points.
template <class Coordinate>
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
        place_point<kLeafSize>(set, point, leaf(point / kLeafSize) + point % kLeafSize);
      }
    };
    parallel_ranges(count_, columns_ * kLeafSize, execution, fill);
  }

  std::size_t count() const { return count_; }
  std::size_t memory_bytes() const { return bytes_of(values_); }
  const Coordinate* leaf(std::size_t index) const { return &values_[index * columns_ * kLeafSize]; }

  template <class Norm>
  NEARVOTE_INLINE Tile<kLeafVectors> keys(const Norm& norm, std::size_t index,
                                          const Coordinate* query) const {
    const Coordinate* values = leaf(index);
    return norm.template keys<kLeafVectors>(
        columns_, [&](std::size_t j, std::size_t v) NEARVOTE_INLINE_LAMBDA {
          return differences(values + j * kLeafSize + v * kLanes, query[j]);
        });
  }

 private:
  Coordinate* leaf(std::size_t index) { return &values_[index * columns_ * kLeafSize]; }

  std::size_t columns_;
  std::size_t count_;
  Buffer<Coordinate> values_;
};

NEARVOTE_KERNEL_END
