#pragma once

#include "key_list.hpp"
#include "query.hpp"

NEARVOTE_KERNEL_BEGIN

// Collects one query's candidates below a bound, and lowers the bound as they pile up. It never
// drops a point that is truly as near as the one that meets the demand.
class Selector {
 public:
  // A caller appends at most `burst` candidates between two calls of settle().
  Selector(const SearchJob& job, std::size_t burst)
      : demand_(&job.demand),
        count_(job.demand.count + (job.queries->own_points ? 1 : 0)),
        burst_(burst) {}

  std::size_t count() const { return count_; }
  bool counts_points() const { return demand_->masses.empty(); }
  float bound() const { return bound_; }
  KeyList& candidates() { return candidates_; }

  NEARVOTE_INLINE void start(const Query& query) { start_below(query, kUnbounded, count_); }

  // Looks no farther than `guess`. The result counts only if the guess then proves to hold count().
  NEARVOTE_INLINE void start(const Query& query, float guess) {
    start_below(query, query.margin().widen(guess), 2 * count_);
  }

  NEARVOTE_INLINE void settle() {
    if (candidates_.size() >= trigger_) tighten();
  }

  void tighten() {
    const float kth = counts_points() ? candidates_.loose_kth(count_) : key_that_meets_mass();
    bound_ = std::min(bound_, query_->margin().widen(kth));
    candidates_.keep_at_most(bound_);
    set_trigger(candidates_.size() + candidates_.size() / 2 + 1);
  }

 private:
  NEARVOTE_INLINE void start_below(const Query& query, float bound, std::size_t trigger) {
    query_ = &query;
    bound_ = bound;
    candidates_.truncate(0);
    set_trigger(trigger);
  }

  NEARVOTE_INLINE void set_trigger(std::size_t size) {
    trigger_ = size;
    candidates_.reserve(size + burst_);
  }

  [[gnu::noinline]] float key_that_meets_mass() {
    heap_.reset(demand_->mass);
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      const std::uint32_t point = candidates_.points()[i];
      if (point != query_->own_point()) heap_.offer(candidates_.keys()[i], demand_->masses[point]);
    }
    return heap_.full() ? heap_.bound() : kUnbounded;
  }

  const Demand* demand_;
  std::size_t count_;
  std::size_t burst_;
  const Query* query_ = nullptr;
  float bound_ = kUnbounded;
  std::size_t trigger_ = 0;
  KeyList candidates_;
  NearestHeap<float> heap_;
};

NEARVOTE_KERNEL_END
