#pragma once

#include "key_list.hpp"

NEARVOTE_KERNEL_BEGIN

// Sorts candidates by key without a branch that depends on the keys. One pass into buckets brings
// every key within a short window of its place, and vector comparisons then count the exact place.
class KeySorter {
 public:
  // keys() ends with a vector of infinities.
  const float* keys() const { return sorted_keys_.data(); }
  std::uint32_t* points() { return sorted_points_.data(); }

  NEARVOTE_INLINE void sort(KeyList& list) {
    const std::size_t size = list.size();
    if (size > capacity_) [[unlikely]]
      grow(size);
    if (size <= kShortList) {
      place_among_all(list);
    } else {
      place_within(spread_into_buckets(list), size);
    }
    store(&sorted_keys_[size], splat(kInfinity));
  }

 private:
  static constexpr std::size_t kShortList = 48;
  static constexpr std::size_t kMaxWindow = 48;

  // Lanes past the end of the list must have places past it too.
  NEARVOTE_INLINE void scatter(Ints places, const float* keys, const std::uint32_t* points) {
    std::array<std::uint32_t, kLanes> place;
    store(place.data(), places);
    float* sorted_keys = sorted_keys_.data();
    std::uint32_t* sorted_points = sorted_points_.data();
    NEARVOTE_UNROLL
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      sorted_keys[place[lane]] = keys[lane];
      sorted_points[place[lane]] = points[lane];
    }
  }

  NEARVOTE_INLINE void place_among_all(KeyList& list) {
    const std::size_t size = list.size();
    const float* keys = list.keys();
    for (std::size_t i = 0; i < size; i += kLanes) {
      // Keys are not negative, so they order as their bits do, and adding 1 turns < into <=.
      const auto own = load<Ints>(keys + i);
      const Ints numbers = lane_numbers() + static_cast<std::int32_t>(i);
      Ints places{};
      for (std::size_t j = 0; j < size; ++j) {
        const Ints other = splat(std::bit_cast<std::int32_t>(keys[j]));
        places -= other + (numbers > static_cast<std::int32_t>(j)) < own;
      }
      scatter(numbers < static_cast<std::int32_t>(size) ? places : numbers, keys + i,
              list.points() + i);
    }
  }

  // Returns how far a key can then be from its place.
  std::size_t spread_into_buckets(KeyList& list) {
    const std::size_t size = list.size();
    const float* keys = list.keys();
    const std::uint32_t* points = list.points();
    const std::size_t bucket_count = round_up(size / 2, kLanes);
    const auto [least, greatest] = list.range();
    const auto last_bucket = static_cast<float>(bucket_count - 1);
    const float scale = last_bucket / std::max(greatest - least, 0x1p-90F);
    std::uint32_t* buckets = sorted_points_.data();
    for (std::size_t i = 0; i < size; i += kLanes) {
      const Ints bucket = truncated((load(keys + i) - least) * scale);
      store(buckets + i, min(bucket, splat(static_cast<std::int32_t>(bucket_count - 1))));
    }

    // Each key notes its place within its bucket as it is counted. Advancing cursors during the
    // scatter instead makes that loop three times slower.
    std::uint32_t* starts = starts_.data();
    std::uint32_t* offsets = offsets_.data();
    std::fill_n(starts, bucket_count + 1, 0);
    for (std::size_t i = 0; i < size; ++i) offsets[i] = starts[buckets[i]]++;
    std::uint32_t fullest = 0;
    for (std::size_t bucket = 0; bucket < bucket_count; ++bucket) {
      fullest = std::max(fullest, starts[bucket]);
    }
    for (std::uint32_t bucket = 0, start = 0; bucket <= bucket_count; ++bucket) {
      start += std::exchange(starts[bucket], start);
    }
    float* rough_keys = &rough_keys_[kMaxWindow];
    std::uint32_t* rough_points = rough_points_.data();
    for (std::size_t i = 0; i < size; ++i) {
      const std::uint32_t place = starts[buckets[i]] + offsets[i];
      rough_keys[place] = keys[i];
      rough_points[place] = points[i];
    }
    return fullest <= kMaxWindow ? fullest - 1 : sort_full_buckets(bucket_count);
  }

  [[gnu::noinline]] std::size_t sort_full_buckets(std::size_t bucket_count) {
    float* rough_keys = &rough_keys_[kMaxWindow];
    std::size_t window = 0;
    for (std::size_t bucket = 0; bucket < bucket_count; ++bucket) {
      const std::size_t begin = starts_[bucket];
      const std::size_t size = starts_[bucket + 1] - begin;
      if (size <= kMaxWindow) {
        window = std::max(window, size);
        continue;
      }
      packed_.resize(size);
      for (std::size_t i = 0; i < size; ++i) {
        const std::uint64_t key_bits = std::bit_cast<std::uint32_t>(rough_keys[begin + i]);
        packed_[i] = key_bits << 32 | rough_points_[begin + i];
      }
      std::sort(packed_.begin(), packed_.end());
      for (std::size_t i = 0; i < size; ++i) {
        rough_keys[begin + i] = std::bit_cast<float>(static_cast<std::uint32_t>(packed_[i] >> 32));
        rough_points_[begin + i] = static_cast<std::uint32_t>(packed_[i]);
      }
    }
    return window;
  }

  void place_within(std::size_t window, std::size_t size) {
    const float* keys = &rough_keys_[kMaxWindow];
    std::fill_n(&rough_keys_[kMaxWindow + size], kMaxWindow + kLanes, kInfinity);
    for (std::size_t i = 0; i < size; i += kLanes) {
      const Floats own = load(keys + i);
      Ints places = lane_numbers() + static_cast<std::int32_t>(i);
      for (std::size_t step = 1; step <= window; ++step) {
        places += (load(keys + i - step) > own) - (load(keys + i + step) < own);
      }
      scatter(places, keys + i, &rough_points_[i]);
    }
  }

  [[gnu::noinline]] void grow(std::size_t size) {
    capacity_ = size + size / 2 + kLanes;
    sorted_keys_.resize(capacity_ + 2 * kLanes);
    sorted_points_.resize(capacity_ + kLanes);
    rough_keys_.assign(capacity_ + 2 * kMaxWindow + kLanes, -kInfinity);
    rough_points_.resize(capacity_ + kLanes);
    starts_.resize(capacity_);
    offsets_.resize(capacity_);
  }

  std::size_t capacity_ = 0;
  Buffer<float> sorted_keys_;
  Buffer<std::uint32_t> sorted_points_;
  Buffer<float> rough_keys_;  // a window of -infinity, the keys, a window of infinity
  Buffer<std::uint32_t> rough_points_;
  Buffer<std::uint32_t> starts_;
  Buffer<std::uint32_t> offsets_;
  Buffer<std::uint64_t> packed_;
};

NEARVOTE_KERNEL_END
