#pragma once

#include "image.hpp"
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

  // The key of a true distance, given in the frame's unit.
  NEARVOTE_INLINE float key_of(double distance) const {
    distance = std::min(distance, Frame::kEdge);
    return static_cast<float>(squares_keys ? distance * distance : distance);
  }

  float growth = 1;
  float offset = 0;
  bool squares_keys = false;
};

// What the keys of a search are computed from: the filters' coordinates, or the stored rows.
enum class KeySource : std::uint8_t { coordinates, rows };

// One query, as an image and in the filters' coordinates.
class Query {
 public:
  static constexpr std::size_t kNoPoint = std::numeric_limits<std::size_t>::max();

  Query(const PointSet& set, const Queries& queries, bool squares_keys, KeySource source)
      : set_(&set),
        queries_(&queries),
        axes_(set.axes ? &*set.axes : nullptr),
        columns_(set.points.columns()),
        is_small_and_plain_(columns_ <= kSmall && !set.is_projected()),
        values_(columns_),
        placed_(std::vector<float>(round_up(set.width(), kLanes)),
                set.outgrows_float32 || is_small_and_plain_ ? columns_ : 0) {
    constexpr std::size_t kRoughPowerRoundings = 96;
    const double p = set.metric.p;
    const bool uses_rough_power = p != 1 && p != 2 && !std::isinf(p);
    const std::size_t roundings =
        source == KeySource::rows ? columns_ / kLanes + 16
                                  : columns_ + 8 + (uses_rough_power ? kRoughPowerRoundings : 0);
    const float turning = axes_ && source == KeySource::coordinates ? axes_->error : 0;
    const float relative = static_cast<float>(roundings) * kRoundoff<float> + turning;
    margin_ = {.growth = 1 + 3 * relative, .squares_keys = squares_keys};
    underflow_offset_ = 3 * static_cast<float>(columns_) * 0x1p-60F;
    offset_per_size_ = 5 * (set.outgrows_float32 ? kRoundoff<double> : kRoundoff<float>);
    if (set.frame.is_exact) offset_per_size_ = 0;
    offset_per_length_ = 5 * turning;
  }

  [[gnu::noinline]] void read(std::size_t query) {
    number_ = query;
    const std::size_t row = queries_->row(query);
    own_point_ = queries_->own_points ? row : kNoPoint;
    if (is_small_and_plain_) {
      visit_values(queries_->matrix, [&](const auto* values) NEARVOTE_INLINE_LAMBDA {
        place_small(values + row * columns_);
      });
    } else {
      place(row);
    }
  }

  void prefetch(std::size_t query) const {
    __builtin_prefetch(queries_->matrix.bytes(queries_->row(query)));
  }

  // Widens the margin for keys that can be off by a further `error`, in the frame's unit.
  void allow_for(float error) { margin_.offset += 2.5F * error; }

  // The greatest squared distance in the filters' coordinates of a point whose true one is at most
  // `bound`. Without axes, the margin has already covered their rounding.
  NEARVOTE_INLINE float reach(float bound) const {
    constexpr float kRoundingUp = 1 + 0x1p-20F;
    if (!axes_ || bound < 0) return bound;
    const float radius = std::sqrt(bound);
    const float longest = std::min(length_ + radius, kLengthSlack * axes_->longest_point);
    const float wide = radius + axes_->error * (length_ + longest);
    const float rests = 2 * axes_->rest_error * (length_ * length_ + longest * longest);
    return std::min((wide * wide + rests) * kRoundingUp, kUnbounded);
  }

  std::size_t number() const { return number_; }
  std::size_t own_point() const { return own_point_; }
  const double* values() const { return values_.data(); }
  // In float64, only where the points outgrow float32.
  template <class Coordinate>
  const Coordinate* placed() const {
    return std::get<std::vector<Coordinate>>(placed_).data();
  }
  const Margin& margin() const { return margin_; }
  // If not, the filters know nothing about this query.
  bool is_in_frame() const { return is_in_frame_; }

 private:
  // Up to this many columns, one plain loop beats several vectorised ones.
  static constexpr std::size_t kSmall = 7;
  // A computed length times this is no less than the true one.
  static constexpr float kLengthSlack = 1.01F;

  template <class T>
  NEARVOTE_INLINE void place_small(const T* row) {
    double size = 0;
    for (std::size_t j = 0; j < columns_; ++j) {
      values_[j] = row[j];
      const double placed = set_->frame.place(values_[j], j);
      placed_.first[j] = static_cast<float>(placed);
      placed_.second[j] = placed;
      size += std::abs(placed);
    }
    is_in_frame_ = size <= Frame::kEdge / 4;
    margin_.offset = static_cast<float>(size) * offset_per_size_ + underflow_offset_;
  }

  void place(std::size_t row) {
    read_image(*set_, queries_->matrix, row, values_.data());
    float* placed = placed_.first.data();
    if (axes_) {
      const Matrix& projected = queries_->projected;
      std::copy_n(projected.row<float>(number_ - queries_->first_projected), projected.columns(),
                  placed);
    } else {
      place_image(set_->frame, values_.data(), placed);
      if (set_->outgrows_float32) place_image(set_->frame, values_.data(), placed_.second.data());
    }
    Floats sizes{};
    Floats squares{};
    for (std::size_t j = 0; j < placed_.first.size(); j += kLanes) {
      const Floats vector = load(placed + j);
      sizes += abs(vector);
      squares = multiply_add(vector, vector, squares);
    }
    const float size = kLengthSlack * fold<Fold::sum>(sizes)[0];
    length_ = kLengthSlack * std::sqrt(fold<Fold::sum>(squares)[0]) + underflow_offset_;
    margin_.offset = size * offset_per_size_ + length_ * offset_per_length_ + underflow_offset_;
    is_in_frame_ = size <= Margin::kUntrusted;
    if (!set_->is_projected()) return;
    // The exact search deals with a row of zeros, and with one that changed after its projection.
    const double image_squares = sum_of_squares(values_);
    is_in_frame_ =
        is_in_frame_ && image_squares < HUGE_VAL && (image_squares > 0 || !set_->is_cosine());
  }

  const PointSet* set_;
  const Queries* queries_;
  const Axes* axes_;
  std::size_t columns_;
  bool is_small_and_plain_;
  std::vector<double> values_;
  std::pair<std::vector<float>, std::vector<double>> placed_;
  Margin margin_;
  float underflow_offset_;
  float offset_per_size_;
  float offset_per_length_;
  float length_ = 0;
  std::size_t number_ = 0;
  std::size_t own_point_ = kNoPoint;
  bool is_in_frame_ = false;
};

NEARVOTE_KERNEL_END
