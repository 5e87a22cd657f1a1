#pragma once

#include "key_list.hpp"
#include "query.hpp"

NEARVOTE_KERNEL_BEGIN

// Collects one query's candidates below a bound, and lowers the bound as they pile up. It never
// drops a point that is truly as near as the one that meets the demand, unless it gives up.
class Selector {
 public:
  // Up to this count, the k-th of the least keys seen in each lane is a good enough bound.
  static constexpr std::size_t kMostByLanes = kLanes * 3 / 4;

  // It gives up on a query if the margin leaves it `crowd` more candidates than were asked for.
  Selector(const PointSet& set, const SearchJob& job, std::size_t crowd)
      : set_(&set),
        demand_(&job.demand),
        count_(job.demand.count + (job.queries->own_points ? 1 : 0)),
        counts_points_(job.demand.masses.empty() && !job.demand.has_radius()),
        bounds_by_lanes_(counts_points_ && count_ <= kMostByLanes),
        crowd_(crowd + (job.demand.has_radius() ? 0 : 2 * count_)) {}

  std::size_t count() const { return count_; }
  bool counts_points() const { return counts_points_; }
  // No key passes the bound after that, so the search soon ends by itself.
  bool gave_up() const { return bound_ < 0; }
  float bound() const { return bound_; }
  KeyList& candidates() { return candidates_; }

  // How many points the candidates with keys up to `limit` count for. If that is count() or more,
  // they meet the demand.
  NEARVOTE_INLINE std::size_t worth_at_most(float limit) {
    if (counts_points_) return candidates_.count_at_most(limit);
    weigh_candidates();
    const double share = candidates_.sum_at_most(limit, shares_.data());
    return static_cast<std::size_t>(share * static_cast<double>(count_));
  }

  NEARVOTE_INLINE std::size_t worth() {
    return counts_points_ ? candidates_.size() : worth_at_most(kUnbounded);
  }

  NEARVOTE_INLINE void start(const Query& query) {
    if (demand_->has_radius()) {
      start_within_radius(query);
    } else {
      const float bound = demand_->ceilings.empty() ? kUnbounded : bound_at_ceiling(query);
      start_below(query, bound, bounds_by_lanes_ ? 2 * kLeafSize : count_);
    }
  }

  // Looks no farther than `guess`. The result counts only if the guess then proves to hold count().
  // If it holds far more, the selector gives up.
  NEARVOTE_INLINE void start(const Query& query, float guess) {
    constexpr int kMostTightenings = 6;
    start_below(query, query.margin().widen(guess), 2 * count_ + kLeafSize / 2);
    tightenings_left_ = kMostTightenings;
  }

  // Forgets the candidates, but keeps the bound.
  void start_again() { start_below(*query_, bound_, 2 * count_); }

  NEARVOTE_INLINE void offer(const Tile<kLeafSize / kLanes>& keys, std::size_t first_point) {
    const Floats least = least_of(keys);
    if (lanes_at_most(least, splat(bound_)) == 0) return;
    if (bounds_by_lanes_) {
      const Floats by_lane = min(least, load(least_by_lane_.data()));
      store(least_by_lane_.data(), by_lane);
      const Floats kth = count_ == 1 ? fold<Fold::least>(by_lane)
                                     : kth_lane(by_lane, static_cast<std::int32_t>(count_));
      bound_ = std::min(bound_, query_->margin().widen(kth)[0]);
    }
    take(keys, first_point);
  }

  NEARVOTE_INLINE void take(const Tile<kLeafSize / kLanes>& keys, std::size_t first_point) {
    candidates_.append(keys, first_point, splat(bound_));
    if (candidates_.size() >= trigger_) tighten();
  }

  // For candidates that the caller appended itself.
  NEARVOTE_INLINE void settle() {
    if (candidates_.size() >= trigger_ || bounds_by_lanes_) tighten();
  }

  [[gnu::noinline]] void tighten() {
    if (counts_points_ && candidates_.size() < count_) return;
    std::size_t tolerated = crowd_;
    if (demand_->has_radius()) {
      if (resolves_radius_) tolerated = SIZE_MAX;
    } else {
      const float kth = counts_points_ ? candidates_.loose_kth(count_) : key_that_meets_mass();
      bound_ = std::min(bound_, query_->margin().widen(kth));
      candidates_.keep_at_most(bound_);
      // Light points may be many, and are no crowd as long as they are clearly nearer.
      if (!counts_points_ && candidates_.size() > tolerated)
        tolerated += 2 * candidates_.count_at_most(kth * (1 - 2 * KeyList::kTieWidth));
    }
    if (candidates_.size() > tolerated || --tightenings_left_ == 0) [[unlikely]] {
      bound_ = -1;
      candidates_.truncate(0);
    }
    set_trigger(candidates_.size() + candidates_.size() / 2 + 1);
  }

  // Drops what it cheaply can before the candidates are sorted.
  NEARVOTE_INLINE void finish() {
    if (bounds_by_lanes_) {
      candidates_.keep_at_most(bound_);
    } else if (candidates_.size() > count_ + count_ / 2 + 2 * kLanes) {
      tightenings_left_ = INT_MAX;
      tighten();
    }
  }

 private:
  NEARVOTE_INLINE void start_below(const Query& query, float bound, std::size_t trigger) {
    query_ = &query;
    bound_ = bound;
    store(least_by_lane_.data(), splat(kInfinity));
    candidates_.truncate(0);
    set_trigger(trigger);
    tightenings_left_ = INT_MAX;
    if (set_->has_zero_point()) [[unlikely]] {
      const float key = query.margin().key_of(kRightAngleChord * set_->frame.unit);
      candidates_.append(key, static_cast<std::uint32_t>(set_->placed_count), bound_);
    }
  }

  float key_at(const Query& query, double reported) const {
    return query.margin().key_of(plain_radius(reported, set_->metric.form) * set_->frame.unit);
  }

  [[gnu::noinline]] float bound_at_ceiling(const Query& query) const {
    return query.margin().widen(key_at(query, demand_->ceilings[query.number()]));
  }

  [[gnu::noinline]] void start_within_radius(const Query& query) {
    constexpr float kNarrowMargin = 1.1F;
    const float key = key_at(query, demand_->radius(query.number()));
    start_below(query, query.margin().widen(key), crowd_);
    resolves_radius_ = bound_ <= kNarrowMargin * key;
  }

  NEARVOTE_INLINE void set_trigger(std::size_t size) {
    trigger_ = size;
    candidates_.reserve(size + kLeafSize);
  }

  // Notes each candidate's share of the mass demanded. The shares are lowered by more than a
  // float32 sum of them can gain by rounding, so those that add up to 1 truly meet the demand.
  [[gnu::noinline]] void weigh_candidates() {
    const std::size_t size = candidates_.size();
    if (shares_.size() < size + kLanes) shares_.resize(2 * size + kLanes);
    const std::size_t roundings = size / kLanes + 16;
    const double lowering = std::max(1 - static_cast<double>(roundings) * kRoundoff<float>, 0.0);
    const double per_mass = lowering / demand_->mass;
    const double* masses = demand_->masses.data();
    const std::uint32_t* points = candidates_.points();
    const std::size_t own_point = query_->own_point();
    for (std::size_t i = 0; i < size; ++i) {
      const double share = std::min(masses[points[i]] * per_mass, 2.0);
      shares_[i] = points[i] == own_point ? 0 : static_cast<float>(share);
    }
  }

  [[gnu::noinline]] float key_that_meets_mass() {
    weigh_candidates();
    const auto share_at_most = [&](float limit) NEARVOTE_INLINE_LAMBDA {
      return candidates_.sum_at_most(limit, shares_.data());
    };
    const float total = share_at_most(kUnbounded);
    if (total < 1) return kUnbounded;
    const float tolerated = 1.125F + 1 / static_cast<float>(count_);
    return candidates_.bisect(1.0F, std::min(tolerated, 1.5F), total, share_at_most);
  }

  alignas(64) std::array<float, kLanes> least_by_lane_{};
  const PointSet* set_;
  const Demand* demand_;
  std::size_t count_;
  bool counts_points_;
  bool bounds_by_lanes_;
  bool resolves_radius_ = false;  // if so, a crowd of candidates is the answer and not the margin
  int tightenings_left_ = 0;
  std::size_t crowd_;
  const Query* query_ = nullptr;
  float bound_ = kUnbounded;
  std::size_t trigger_ = 0;
  KeyList candidates_;
  Buffer<float> shares_;  // by candidate, in a search by mass
};

NEARVOTE_KERNEL_END
