#pragma once

// The nearest bins of a vector of queries, one query to a lane, found without a branch per bin.
//
// A key is a float32 squared distance, read as an integer, whose low bits are replaced by the bin's
// number. So one integer comparison orders two bins, and sorting networks keep the nearest.

#include "bins/bin_scan.hpp"
#include "search/kernels/simd.hpp"

NEARVOTE_KERNEL_BEGIN

NEARVOTE_INLINE void put_in_order(Ints& low, Ints& high) {
  const Ints least = min(low, high);
  high = max(low, high);
  low = least;
}

// Sorts keys that first rise and then fall, by Batcher's bitonic merge.
template <std::size_t kCount>
NEARVOTE_INLINE void merge_bitonic(Ints* keys) {
  if constexpr (kCount > 1) {
    repeat<kCount / 2>([&](std::size_t i)
                           NEARVOTE_INLINE_LAMBDA { put_in_order(keys[i], keys[i + kCount / 2]); });
    merge_bitonic<kCount / 2>(keys);
    merge_bitonic<kCount / 2>(keys + kCount / 2);
  }
}

// The same for a power of two that is known only at run time, and is kBinGroup or more.
inline void merge_bitonic(Ints* keys, std::size_t count) {
  for (std::size_t half = count / 2; half >= kBinGroup; half /= 2) {
    for (std::size_t first = 0; first < count; first += 2 * half) {
      for (std::size_t i = first; i < first + half; ++i) put_in_order(keys[i], keys[i + half]);
    }
  }
  for (std::size_t first = 0; first < count; first += kBinGroup) {
    merge_bitonic<kBinGroup>(keys + first);
  }
}

template <std::size_t kCount>
NEARVOTE_INLINE void sort_keys(Ints* keys) {
  if constexpr (kCount > 1) {
    constexpr std::size_t kHalf = kCount / 2;
    sort_keys<kHalf>(keys);
    sort_keys<kHalf>(keys + kHalf);
    repeat<kHalf>([&](std::size_t i)
                      NEARVOTE_INLINE_LAMBDA { put_in_order(keys[i], keys[kCount - 1 - i]); });
    merge_bitonic<kHalf>(keys);
    merge_bitonic<kHalf>(keys + kHalf);
  }
}

NEARVOTE_INLINE bool any_below(Ints keys, Ints limits) {
  return lanes_at_most(to_floats(keys < limits), splat(-1.0F)) != 0;
}

// Nearest keys are a list of each lane's least keys, ascending.
class NearestKeys {
 public:
  explicit NearestKeys(const BinSearch& search)
      : centres_(search.centres.data()),
        axes_(search.queries.columns()),
        groups_(search.centres.size() / axes_ / kBinGroup),
        bin_bits_(static_cast<std::int32_t>(std::bit_ceil(groups_ * kBinGroup) - 1)) {}

  std::size_t group_count() const { return groups_; }
  // Where a group begins along the first axis.
  float group_start(std::size_t group) const { return centres_[group * kBinGroup * axes_]; }
  std::uint32_t bin_of(std::int32_t key) const {
    return static_cast<std::uint32_t>(key & bin_bits_);
  }
  std::int32_t key(std::size_t lane, std::size_t rank) const { return keys_[rank * kLanes + lane]; }

  // Whether two ascending keys are in the order of their exact distances, whatever bits the bins'
  // numbers replaced. Each squared distance is off by at most axes + 2 roundings, and a rounding is
  // at most one step of the integer, or two across a power of two.
  bool are_apart(std::int32_t low, std::int32_t high) const {
    return (high & ~bin_bits_) - (low | bin_bits_) > 4 * (static_cast<std::int32_t>(axes_) + 3);
  }

  // `queries` is axes x lanes, and `length` a power of two from kBinGroup on. The scan goes
  // outwards from the group `home`, until the gap along the first axis alone is too wide.
  void find(const float* queries, std::size_t home, std::size_t length) {
    length_ = length;
    keys_.assign(length * kLanes, INT32_MAX);
    const Floats first = load(queries);
    const auto is_in_reach = [&](Floats gap) NEARVOTE_INLINE_LAMBDA {
      const Floats wide = max(gap, Floats{});
      return any_below(key_of(wide * wide, 0), list()[length - 1]);
    };
    std::size_t above = home;
    std::size_t below = home;
    while (above < groups_ || below > 0) {
      if (above < groups_) {
        const bool goes_on = is_in_reach(group_start(above) - first);
        if (goes_on) offer(queries, above);
        above = goes_on ? above + 1 : groups_;
      }
      if (below > 0) {
        const bool goes_on = is_in_reach(first - centres_[(below * kBinGroup - 1) * axes_]);
        if (goes_on) offer(queries, below - 1);
        below = goes_on ? below - 1 : 0;
      }
    }
  }

 private:
  Ints* list() { return reinterpret_cast<Ints*>(keys_.data()); }

  NEARVOTE_INLINE Ints key_of(Floats squared, std::size_t bin) const {
    return (bits_as<Ints>(squared) & (INT32_MAX & ~bin_bits_)) | static_cast<std::int32_t>(bin);
  }

  NEARVOTE_INLINE void offer(const float* queries, std::size_t group) {
    const std::size_t axes = axes_;
    const float* centres = centres_ + group * kBinGroup * axes;
    Tile<kBinGroup> sums{};
    for (std::size_t axis = 0; axis < axes; ++axis) {
      const Floats query = load(queries + axis * kLanes);
      repeat<kBinGroup>([&](std::size_t i) NEARVOTE_INLINE_LAMBDA {
        const Floats gap = query - centres[i * axes + axis];
        sums[i] = multiply_add(gap, gap, sums[i]);
      });
    }
    std::array<Ints, kBinGroup> keys;
    Ints least = splat(INT32_MAX);
    repeat<kBinGroup>([&](std::size_t i) NEARVOTE_INLINE_LAMBDA {
      keys[i] = key_of(sums[i], group * kBinGroup + i);
      least = min(least, keys[i]);
    });
    Ints* const last = list() + length_ - 1;
    if (!any_below(least, *last)) return;

    // The list, with the sorted newcomers laid against its end in reverse, rises and then falls.
    sort_keys<kBinGroup>(keys.data());
    repeat<kBinGroup>([&](std::size_t i)
                          NEARVOTE_INLINE_LAMBDA { *(last - i) = min(*(last - i), keys[i]); });
    if (length_ == kBinGroup) {
      merge_bitonic<kBinGroup>(list());
    } else if (length_ == 2 * kBinGroup) {
      merge_bitonic<2 * kBinGroup>(list());
    } else {
      merge_bitonic(list(), length_);
    }
  }

  const float* centres_;
  std::size_t axes_;
  std::size_t groups_;
  std::int32_t bin_bits_;
  std::size_t length_ = kBinGroup;
  Buffer<std::int32_t> keys_;  // length x lanes
};

NEARVOTE_KERNEL_END
