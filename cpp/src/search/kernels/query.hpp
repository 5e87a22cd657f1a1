#pragma once

#include "key_list.hpp"

NEARVOTE_KERNEL_BEGIN

// The relative error of a frame coordinate. A double is rounded in the shift, the stretch (by pow)
// and the product.
template <class Coordinate>
inline constexpr float kRoundoff = std::is_same_v<Coordinate, float> ? 0x1p-24F : 0x1p-50F;

// How far one query's float32 keys can be from the truth. docs/exactness.md derives it.
struct Margin {
  // A key this far out may come from a clamped coordinate, and says nothing about the true
  // distance.
  static constexpr float kUntrusted = static_cast<float>(Frame::kEdge / 4);

  // The greatest key that a point or box can have if it is truly no farther than one with `key`.
  NEARVOTE_INLINE Floats widen(Floats key) const {
    const Floats distance = squares_keys ? sqrt(key) : key;
    const Floats wide = multiply_add(distance, splat(growth), splat(offset));
    return distance < kUntrusted ? (squares_keys ? wide * wide : wide) : splat(kUnbounded);
  }
  NEARVOTE_INLINE float widen(float key) const { return widen(splat(key))[0]; }

  float growth = 1;
  float offset = 0;
  bool squares_keys = false;
};

// One query, as given and as placed in the frame.
class Query {
 public:
  static constexpr std::size_t kNoPoint = std::numeric_limits<std::size_t>::max();

  Query(const PointSet& set, const Queries& queries, bool squares_keys)
      : frame_(&set.frame),
        queries_(&queries),
        values_(set.points.columns()),
        placed_(std::vector<float>(values_.size()), values_) {
    constexpr float kRoughPowerRoundoffs = 96;
    const auto columns = static_cast<float>(values_.size());
    const double p = set.metric.p;
    const bool uses_rough_power = p != 1 && p != 2 && !std::isinf(p);
    const float relative =
        (columns + 8 + (uses_rough_power ? kRoughPowerRoundoffs : 0)) * kRoundoff<float>;
    margin_ = {.growth = 1 + 3 * relative, .squares_keys = squares_keys};
    underflow_offset_ = 3 * columns * 0x1p-60F;
    offset_per_size_ = 5 * (set.outgrows_float32 ? kRoundoff<double> : kRoundoff<float>);
  }

  NEARVOTE_INLINE void load(std::size_t query) {
    number_ = query;
    const std::size_t row = queries_->row(query);
    own_point_ = queries_->own_points ? row : kNoPoint;
    if (queries_->matrix.is_float()) {
      place(queries_->matrix.row<float>(row));
    } else {
      place(queries_->matrix.row<double>(row));
    }
  }

  void prefetch(std::size_t query) const {
    __builtin_prefetch(queries_->matrix.bytes(queries_->row(query)));
  }

  std::size_t number() const { return number_; }
  std::size_t own_point() const { return own_point_; }
  const double* values() const { return values_.data(); }
  template <class Coordinate>
  const Coordinate* placed() const {
    return std::get<std::vector<Coordinate>>(placed_).data();
  }
  const Margin& margin() const { return margin_; }
  // If not, the filters know nothing about this query.
  bool is_in_frame() const { return is_in_frame_; }

 private:
  template <class T>
  NEARVOTE_INLINE void place(const T* row) {
    double size = 0;
    for (std::size_t j = 0; j < values_.size(); ++j) {
      values_[j] = row[j];
      const double placed = frame_->place(values_[j], j);
      placed_.first[j] = static_cast<float>(placed);
      placed_.second[j] = placed;
      size += std::abs(placed);
    }
    is_in_frame_ = size <= Frame::kEdge / 4;
    margin_.offset = static_cast<float>(size) * offset_per_size_ + underflow_offset_;
  }

  const Frame* frame_;
  const Queries* queries_;
  std::vector<double> values_;
  std::pair<std::vector<float>, std::vector<double>> placed_;
  Margin margin_;
  float underflow_offset_;
  float offset_per_size_;
  std::size_t number_ = 0;
  std::size_t own_point_ = kNoPoint;
  bool is_in_frame_ = false;
};

NEARVOTE_KERNEL_END
