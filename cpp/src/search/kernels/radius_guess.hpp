#pragma once

#include "norms.hpp"
#include "query.hpp"

NEARVOTE_KERNEL_BEGIN

// Queries come in leaf order, so the last one's radius is a good guess at the next one's. A guess
// bears on the speed alone: the search checks it.
class RadiusGuess {
 public:
  // Aims past `count` by 2.5 standard deviations of the number of points found.
  explicit RadiusGuess(std::size_t count)
      : count_(count), aim_(1.05F * as_float(count) + 2.5F * std::sqrt(as_float(count))) {}

  bool exists() const { return key_ > 0; }
  float key() const { return key_; }
  bool knows_growth() const { return rankings_seen_ >= kRankingsEnough; }
  void forget() { key_ = 0; }

  // After a search that found this many points within `key`.
  NEARVOTE_INLINE void follow(float key, std::size_t found) {
    const Floats doublings = rough_log2(splat(aim_ / as_float(std::max<std::size_t>(found, 1))));
    key_ = std::min(key, kGreatestKey) * rough_exp2(doublings * log_growth_)[0];
  }

  // After a ranking whose demand these keys met. They also show how fast keys grow.
  NEARVOTE_INLINE void follow(std::span<const float> sorted_keys) {
    const float kth = sorted_keys.back();
    const float halfway = std::max(sorted_keys[sorted_keys.size() / 2], 0x1p-120F);
    const float log_growth = rough_log2(splat(std::clamp(kth / halfway, 1.02F, 4.0F)))[0];
    rankings_seen_ = std::min(rankings_seen_ + 1, kRankingsEnough);
    log_growth_ += (log_growth - log_growth_) / as_float(rankings_seen_);
    follow(kth, count_);
  }

 private:
  static constexpr std::size_t kRankingsEnough = 8;
  static constexpr float kGreatestKey = Margin::kUntrusted * Margin::kUntrusted;

  static float as_float(std::size_t count) { return static_cast<float>(count); }

  std::size_t count_;
  float aim_;
  float key_ = 0;
  float log_growth_ = 0;  // of the key, as the points within it double; a running mean
  std::size_t rankings_seen_ = 0;
};

NEARVOTE_KERNEL_END
