#pragma once

#include "exact.hpp"
#include "selector.hpp"

NEARVOTE_KERNEL_BEGIN

// One query's points that the filter let through, keyed by their lower bounds.
struct Shortlist {
  KeyList fresh;
  KeyList waiting;
};

// Takes points known only by a lower bound on their squared distance, and measures as few as it
// can. One that only just passes the query's bound waits: by the end the bound has usually fallen
// below it.
class Refiner {
 public:
  explicit Refiner(const PointSet& set)
      : rows_(set.points),
        step_(ceil_div(kBytesAhead, rows_.row_bytes())),
        exact_(set),
        unit_(set.frame.unit) {}

  std::size_t measured() const { return measured_; }

  // `slack` is how far a lower bound typically lies below the truth. Points are measured several at
  // a time, so that their cache misses overlap.
  NEARVOTE_INLINE void update(Shortlist& list, float slack, const Query& query,
                              Selector& selector) {
    if (3 * list.fresh.size() >= selector.count()) admit(list, slack, query, selector);
  }

  void finish(Shortlist& list, const Query& query, Selector& selector) {
    postpone_fresh(list, selector);
    measure_waiting(list.waiting, query, selector);
  }

 private:
  void admit(Shortlist& list, float slack, const Query& query, Selector& selector) {
    measure_the_best(list.fresh, query, selector);
    measure_up_to(selector.bound() - slack, list.fresh, query, selector);
    postpone_fresh(list, selector);
    const std::size_t most_waiting = 8 * selector.count() + 512;
    if (list.waiting.size() <= most_waiting) return;
    list.waiting.keep_at_most(selector.bound());
    if (2 * list.waiting.size() > most_waiting) measure_waiting(list.waiting, query, selector);
  }

  NEARVOTE_INLINE static void postpone_fresh(Shortlist& list, const Selector& selector) {
    list.waiting.reserve(list.waiting.size() + list.fresh.size());
    for (std::size_t i = 0; i < list.fresh.size(); ++i) {
      list.waiting.append(list.fresh.keys()[i], list.fresh.points()[i], selector.bound());
    }
    list.fresh.truncate(0);
  }

  void measure_waiting(KeyList& waiting, const Query& query, Selector& selector) {
    if (selector.candidates().size() > selector.count()) selector.tighten();
    waiting.keep_at_most(selector.bound());
    measure_the_best(waiting, query, selector);
    measure_up_to(selector.bound(), waiting, query, selector);
    waiting.truncate(0);
  }

  // In a long list, the bound that the best points give removes most of the others.
  NEARVOTE_INLINE void measure_the_best(KeyList& list, const Query& query, Selector& selector) {
    if (list.size() <= selector.count() + selector.count() / 2 + kLanes) return;
    measure_up_to(list.loose_kth(selector.count()), list, query, selector);
    list.keep_at_most(selector.bound());
  }

  void measure_up_to(float limit, KeyList& list, const Query& query, Selector& selector) {
    list.move_at_most(limit, chosen_);
    const std::size_t count = chosen_.size();
    if (count == 0) return;
    measured_ += count;
    if (distances_.size() < count) distances_.resize(2 * count);
    const std::span<const std::uint32_t> points(chosen_.points(), count);
    prefetch(points.first(std::min(step_, count)));
    for (std::size_t i = 0; i < count; i += step_) {
      const std::size_t next = std::min(i + step_, count);
      prefetch(points.subspan(next, std::min(step_, count - next)));
      exact_.measure(query.values(), points.subspan(i, next - i), &distances_[i]);
    }
    KeyList& candidates = selector.candidates();
    candidates.reserve(candidates.size() + count);
    for (std::size_t i = 0; i < count; ++i) {
      const double distance = std::min(distances_[i] * unit_, Frame::kEdge);
      candidates.append(static_cast<float>(distance * distance), chosen_.points()[i],
                        selector.bound());
    }
    selector.settle();
  }

  NEARVOTE_INLINE void prefetch(std::span<const std::uint32_t> points) const {
    const std::size_t bytes = rows_.row_bytes();
    for (const std::uint32_t point : points) {
      const std::byte* row = rows_.bytes(point);
      for (std::size_t i = 0; i < std::min(bytes, kBytesAhead); i += 64)
        __builtin_prefetch(row + i);
    }
  }

  static constexpr std::size_t kBytesAhead = 1024;

  Matrix rows_;
  std::size_t step_;  // rows that fill kBytesAhead
  ExactDistance exact_;
  double unit_;
  KeyList chosen_;
  Buffer<double> distances_;
  std::size_t measured_ = 0;
};

NEARVOTE_KERNEL_END
