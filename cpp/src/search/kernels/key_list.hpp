#pragma once

#include "simd.hpp"

NEARVOTE_KERNEL_BEGIN

// Admits every real key, and refuses the infinite keys of padding.
inline constexpr float kUnbounded = std::numeric_limits<float>::max();

// Unordered (key, point) pairs. Every operation may write a vector past the last pair, so callers
// reserve before they append.
class KeyList {
 public:
  // A bisection takes keys that differ by less than this share for a group of ties.
  static constexpr float kTieWidth = 0x1p-10F;

  std::size_t size() const { return size_; }
  float* keys() { return keys_.data(); }
  std::uint32_t* points() { return points_.data(); }
  void truncate(std::size_t size) { size_ = size; }

  NEARVOTE_INLINE void reserve(std::size_t capacity) {
    if (capacity + kLanes > keys_.size()) [[unlikely]]
      grow(capacity + kLanes);
  }

  // Appends the keys that are at most `limit`, plus `addend`. They belong to consecutive points.
  template <std::size_t kCount>
  NEARVOTE_INLINE void append(const std::array<Floats, kCount>& tile, std::size_t first_point,
                              Floats limit, Floats addend = -Floats{}) {
    float* keys = keys_.data();
    std::uint32_t* points = points_.data();
    std::size_t size = size_;
    const Ints first = lane_numbers() + static_cast<std::int32_t>(first_point);
    NEARVOTE_UNROLL
    for (std::size_t v = 0; v < kCount; ++v) {
      const Ints ids = first + static_cast<std::int32_t>(v * kLanes);
      size += store_chosen(lanes_at_most(tile[v], limit), tile[v] + addend, ids, keys + size,
                           points + size);
    }
    size_ = size;
  }

  NEARVOTE_INLINE void append(float key, std::uint32_t point, float limit) {
    keys_[size_] = key;
    points_[size_] = point;
    size_ += key <= limit ? 1 : 0;
  }

  // Writes the pairs whose keys are at most `limit` to `target`, from its place `first` on.
  NEARVOTE_INLINE void copy_at_most(float limit, KeyList& target, std::size_t first) {
    float* keys = target.keys();
    std::uint32_t* points = target.points();
    const std::uint32_t* own_points = points_.data();
    for (std::size_t i = 0, size = size_; i < size; i += kLanes) {
      const Floats vector = padded(i);
      first += store_chosen(lanes_at_most(vector, splat(limit)), vector, load<Ints>(own_points + i),
                            keys + first, points + first);
    }
    target.size_ = first;
  }

  NEARVOTE_INLINE void keep_at_most(float limit) { copy_at_most(limit, *this, 0); }

  NEARVOTE_INLINE void add_at_most(float limit, KeyList& target) {
    target.reserve(target.size_ + size_);
    copy_at_most(limit, target, target.size_);
  }

  // The target must have room.
  void move_last(KeyList& target) {
    --size_;
    target.append(keys_[size_], points_[size_], kUnbounded);
  }

  // Replaces the contents of `chosen`.
  NEARVOTE_INLINE void move_at_most(float limit, KeyList& chosen) {
    chosen.reserve(size_);
    float* keys = keys_.data();
    std::uint32_t* points = points_.data();
    std::size_t kept = 0;
    std::size_t moved = 0;
    for (std::size_t i = 0, size = size_; i < size; i += kLanes) {
      const Floats vector = padded(i);
      const auto ids = load<Ints>(points + i);
      const LaneMask low = lanes_at_most(vector, splat(limit));
      const LaneMask high = lanes_at_most(vector, splat(kUnbounded)) & ~low;
      moved += store_chosen(low, vector, ids, chosen.keys() + moved, chosen.points() + moved);
      kept += store_chosen(high, vector, ids, keys + kept, points + kept);
    }
    size_ = kept;
    chosen.size_ = moved;
  }

  NEARVOTE_INLINE std::size_t count_at_most(float limit) const {
    if (size_ == 0) return 0;
    const std::size_t last = (size_ - 1) / kLanes * kLanes;
    Ints negated = padded(last) <= limit;
    for (std::size_t i = 0; i < last; i += kLanes) negated += load(&keys_[i]) <= limit;
    return static_cast<std::size_t>(-fold<Fold::sum>(negated)[0]);
  }

  // The sum of the `values` whose keys are at most `limit`. They must have room for a vector more.
  NEARVOTE_INLINE float sum_at_most(float limit, const float* values) const {
    Floats sums{};
    for (std::size_t i = 0; i < size_; i += kLanes) {
      sums += padded(i) <= limit ? load(values + i) : Floats{};
    }
    return fold<Fold::sum>(sums)[0];
  }

  // The least and the greatest key of a list that is not empty.
  NEARVOTE_INLINE std::pair<float, float> range() const {
    const std::size_t last = (size_ - 1) / kLanes * kLanes;
    Floats least = padded(last);
    Floats greatest = least < kInfinity ? least : -least;
    for (std::size_t i = 0; i < last; i += kLanes) {
      least = min(least, load(&keys_[i]));
      greatest = max(greatest, load(&keys_[i]));
    }
    return {fold<Fold::least>(least)[0], fold<Fold::greatest>(greatest)[0]};
  }

  // A value with `count` keys at or below it, and not many more. Bisection on vector counts has
  // none of a heap's unpredictable branches; bench/harness compares the two.
  NEARVOTE_INLINE float loose_kth(std::size_t count) const {
    if (count == 1) return range().first;
    return bisect(count, count + count / 8 + 1, size_,
                  [&](float limit) NEARVOTE_INLINE_LAMBDA { return count_at_most(limit); });
  }

  // The same for any `amount_at_most(limit)` that rises with the limit to `total`.
  template <class Amount, class AmountAtMost>
  NEARVOTE_INLINE float bisect(Amount wanted, Amount tolerated, Amount total,
                               AmountAtMost amount_at_most) const {
    constexpr int kMaxSteps = 40;
    auto [low, high] = range();
    Amount within_high = total;
    for (int step = 0; within_high > tolerated && step < kMaxSteps; ++step) {
      const float middle = (low + high) / 2;
      const Amount within = amount_at_most(middle);
      const bool suffices = within >= wanted;
      within_high = suffices ? within : within_high;
      high = suffices ? middle : high;
      low = suffices ? low : middle;
      if (high - low <= std::abs(high) * kTieWidth) break;
    }
    return high;
  }

  // The same for a long list. The least keys of many groups stand in for it, since few groups hold
  // more than one of the keys that count.
  NEARVOTE_INLINE float rough_kth(std::size_t count, KeyList& scratch) const {
    constexpr std::size_t kGroupsPerKey = 4;
    const std::size_t groups = round_up(kGroupsPerKey * count, kLanes);
    const bool is_long = size_ >= 2 * groups;
    if (is_long) {
      scratch.reserve(groups);
      scratch.size_ = groups;
      for (std::size_t first = 0; first < groups; first += kLanes) {
        Floats least = load(&keys_[first]);
        for (std::size_t i = first + groups; i < size_; i += groups) least = min(least, padded(i));
        store(&scratch.keys_[first], least);
      }
    }
    return (is_long ? scratch : *this).loose_kth(count);
  }

 private:
  // The keys from `first` on, with infinity past the end.
  NEARVOTE_INLINE Floats padded(std::size_t first) const {
    const auto left = static_cast<std::int32_t>(size_ - first);
    return lane_numbers() < left ? load(&keys_[first]) : splat(kInfinity);
  }

  [[gnu::noinline]] void grow(std::size_t capacity) {
    // Each query of a batch has lists of its own, so small steps would cost a short call dearly.
    constexpr std::size_t kLeastCapacity = 512;
    keys_.resize(std::max(capacity + capacity / 2, kLeastCapacity));
    points_.resize(keys_.size());
  }

  Buffer<float> keys_;
  Buffer<std::uint32_t> points_;
  std::size_t size_ = 0;
};

NEARVOTE_KERNEL_END
