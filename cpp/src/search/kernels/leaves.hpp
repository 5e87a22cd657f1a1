#pragma once

#include "image.hpp"
#include "norms.hpp"

NEARVOTE_KERNEL_BEGIN

inline constexpr std::size_t kLeafVectors = kLeafSize / kLanes;

// Reads the points in the filters' coordinates, while an engine is built.
class PointReader {
 public:
  explicit PointReader(const PointSet& set)
      : set_(&set), width_(set.width()), image_(set.points.columns()) {}

  // Writes the coordinates kStride values apart.
  template <std::size_t kStride, class Coordinate>
  [[gnu::noinline]] void read(std::size_t point, Coordinate* out) {
    constexpr std::size_t kPrefetchAhead = 8;
    if (set_->is_projected() && !set_->outgrows_float32) {
      const auto row = [&](std::size_t i) {
        return &set_->projected_rows[set_->row_of_point[i] * width_];
      };
      __builtin_prefetch(row(std::min(point + kPrefetchAhead, set_->placed_count - 1)));
      const float* coordinates = row(point);
      for (std::size_t j = 0; j < width_; ++j) out[j * kStride] = coordinates[j];
    } else {
      read_image(*set_, set_->points, point, image_.data());
      place_image<kStride>(set_->frame, image_.data(), out);
    }
  }

 private:
  const PointSet* set_;
  std::size_t width_;
  Buffer<double> image_;
};

// The points in the filters' coordinates, laid out [leaf][column][point of the leaf]. The last leaf
// is padded with infinity. Coordinates are double only where float32 would blur nearby points.
template <class Coordinate>
class Leaves {
 public:
  Leaves(const PointSet& set, const Execution& execution)
      : columns_(set.width()),
        count_(ceil_div(set.placed_count, kLeafSize)),
        values_(count_ * columns_ * kLeafSize) {
    std::fill_n(leaf(count_ - 1), columns_ * kLeafSize, kInfinity);
    const auto fill = [&](std::size_t begin, std::size_t end) {
      PointReader reader(set);
      const std::size_t last = std::min(end * kLeafSize, set.placed_count);
      for (std::size_t point = begin * kLeafSize; point < last; ++point) {
        reader.read<kLeafSize>(point, leaf(point / kLeafSize) + point % kLeafSize);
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
