#pragma once

#include "row_keys.hpp"
#include "selector.hpp"

NEARVOTE_KERNEL_BEGIN

// One query's points that the filter let through, keyed by their lower bounds.
struct Shortlist {
  // What becomes of a point that only just passes the query's bound.
  enum class Policy : std::uint8_t {
    waits,      // by the end, the bound has usually fallen below it
    forgotten,  // too many were waiting, so the scan goes on only to lower the bound
    measured,   // the bound is not expected to fall
  };

  RoundedQuery query;
  KeyList fresh;
  KeyList waiting;
  Policy policy = Policy::waits;
};

// Takes points known only by a lower bound on their squared distance, and measures as few as it
// can.
class Refiner {
  using Policy = Shortlist::Policy;

 public:
  explicit Refiner(const PointSet& set)
      : row_keys_(set), most_waiting_(std::clamp<std::size_t>(set.placed_count / 8, 512, 2048)) {}

  std::size_t measured() const { return measured_; }

  void start(Shortlist& list, Query& query, bool bound_is_final) {
    row_keys_.prepare(query, list.query);
    list.fresh.truncate(0);
    list.waiting.truncate(0);
    list.policy = bound_is_final ? Policy::measured : Policy::waits;
  }

  // `slack` is how far a lower bound typically lies below the truth. Points are measured several at
  // a time, so that their cache misses overlap.
  NEARVOTE_INLINE void update(Shortlist& list, float slack, const Query& query,
                              Selector& selector) {
    constexpr std::size_t kFewest = 8;
    if (list.fresh.size() >= std::max(selector.count() / 2, kFewest))
      admit(list, slack, query, selector);
  }

  // Returns false if points were forgotten. The scan must then be repeated, from the bound reached.
  bool finish(Shortlist& list, const Query& query, Selector& selector) {
    list.fresh.add_at_most(reach(query, selector), list.waiting);
    list.fresh.truncate(0);
    if (selector.candidates().size() > selector.count()) selector.tighten();
    if (list.policy != Policy::measured) thin_out(list, query, selector);
    const bool is_complete = list.policy != Policy::forgotten;
    if (is_complete) measure_up_to(reach(query, selector), list.waiting, list, query, selector);
    list.waiting.truncate(0);
    list.policy = Policy::measured;
    return is_complete;
  }

 private:
  NEARVOTE_INLINE static float reach(const Query& query, const Selector& selector) {
    return query.reach(selector.bound());
  }

  void admit(Shortlist& list, float slack, const Query& query, Selector& selector) {
    if (list.policy == Policy::measured) {
      measure_up_to(kUnbounded, list.fresh, list, query, selector);
      return;
    }
    if (list.policy == Policy::waits) measure_the_best(list.fresh, list, query, selector);
    measure_up_to(reach(query, selector) - slack, list.fresh, list, query, selector);
    list.fresh.add_at_most(reach(query, selector), list.waiting);
    list.fresh.truncate(0);
    if (list.waiting.size() > 2 * most_waiting(selector)) thin_out(list, query, selector);
  }

  std::size_t most_waiting(const Selector& selector) const {
    return most_waiting_ + 4 * selector.count();
  }

  // If too many points still wait, a second scan measures them more cheaply: it fetches each row
  // once for the whole batch.
  void thin_out(Shortlist& list, const Query& query, Selector& selector) {
    measure_the_best(list.waiting, list, query, selector);
    if (list.waiting.size() <= most_waiting(selector)) return;
    list.policy = Policy::forgotten;
    list.waiting.truncate(0);
  }

  // In a long list, the bound that the best points give removes most of the others.
  NEARVOTE_INLINE void measure_the_best(KeyList& points, const Shortlist& list, const Query& query,
                                        Selector& selector) {
    const std::size_t best = selector.count();
    if (points.size() <= best + best / 2 + kLanes) return;
    if (selector.bound() < kUnbounded) points.keep_at_most(reach(query, selector));
    if (points.size() <= best + best / 2 + kLanes) return;
    points.move_at_most(points.rough_kth(best, chosen_), chosen_);
    // Where the lower bounds tie, those beyond the first few go back.
    while (chosen_.size() > 2 * best + kLanes) chosen_.move_last(points);
    measure_chosen(list, query, selector);
    selector.tighten();
    points.keep_at_most(reach(query, selector));
  }

  void measure_up_to(float limit, KeyList& points, const Shortlist& list, const Query& query,
                     Selector& selector) {
    points.move_at_most(limit, chosen_);
    if (chosen_.size() == 0) return;
    measure_chosen(list, query, selector);
    selector.settle();
  }

  void measure_chosen(const Shortlist& list, const Query& query, Selector& selector) {
    measured_ += chosen_.size();
    row_keys_.measure(query, list.query, {chosen_.points(), chosen_.size()}, chosen_.keys());
    chosen_.add_at_most(selector.bound(), selector.candidates());
  }

  RowKeys row_keys_;
  std::size_t most_waiting_;  // beyond those that the demand itself explains
  KeyList chosen_;
  std::size_t measured_ = 0;
};

NEARVOTE_KERNEL_END
