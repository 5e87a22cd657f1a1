#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "nearvote/index.hpp"

namespace nearvote {

// A key margin says how far keys can be from the truth. With the default, keys are exact.
struct KeyMargin {
  double growth = 1;
  double offset = 0;

  // The greatest key that a point can have if it is truly no farther than one with `key`.
  double widen(double key) const { return key * growth + offset; }
};

// A candidate pool is the selection of the indexes other than the dense one. It collects one
// query's points below a falling bound on their keys, and then ranks them by their distances.
class CandidatePool {
 public:
  struct Candidate {
    double key;
    std::uint32_t point;
  };

  // With `own_points`, each query is a point, which does not count towards the demand. Distances
  // are reported in `form`.
  CandidatePool(const Demand& demand, bool own_points, DistanceForm form = DistanceForm::plain)
      : demand_(&demand),
        form_(form),
        own_points_(own_points),
        count_(demand.count + (own_points ? 1 : 0)) {}

  // Begins query number `query`, which is row `row` of its table. `key_of` turns a reported
  // distance into a key.
  template <class KeyOf>
  void start(std::size_t query, std::size_t row, KeyMargin margin, KeyOf key_of) {
    radius_ = demand_->has_radius() ? demand_->radius(query) : HUGE_VAL;
    bound_ = margin.widen(key_of(radius_));
    trigger_ = demand_->has_radius() ? SIZE_MAX : count_ + count_ / 2 + kSpareCandidates;
    margin_ = margin;
    own_point_ = own_points_ ? row : SIZE_MAX;
    candidates_.clear();
  }
  // The same where the keys are the distances.
  void start(std::size_t query, std::size_t row) {
    start(query, row, {}, [](double distance) { return distance; });
  }

  // No point with a greater key is needed.
  double bound() const { return bound_; }
  // The number of points that meets the demand, or 0 if it is not one for a number of points.
  std::size_t wanted() const {
    return demand_->has_radius() || !demand_->masses.empty() ? 0 : count_;
  }
  // Lowers the bound, given that the points with keys up to `key` meet the demand.
  void settle_for(double key) { bound_ = std::min(bound_, margin_.widen(key)); }

  void offer(double key, std::uint32_t point) {
    if (key > bound_) return;
    candidates_.push_back({key, point});
    if (candidates_.size() >= trigger_) tighten();
  }

  // Offers each of the first `points` points with one key, except the `excluded`, which ascend.
  void offer_all_but(std::span<const std::uint32_t> excluded, std::size_t points, double key);

  // Lowers the bound as far as the candidates allow, and drops those beyond it.
  void tighten();

  // `measure(candidate)` is the exact distance. It is called only where the keys leave the order in
  // doubt, or distances are needed. The result lives until the next start().
  template <class Measure>
  Ranking rank(Measure measure) {
    sort_by_key();
    const bool measures_all = demand_->distances || demand_->has_radius();
    const std::size_t size = candidates_.size();
    const std::size_t enough = wanted() > 0 ? std::min(wanted(), size) : size;
    std::size_t end = 0;
    for (std::size_t begin = 0; begin < enough; begin = end) {
      ++end;
      while (end < size && candidates_[end].key <= margin_.widen(candidates_[end - 1].key)) ++end;
      if (end - begin == 1 && !measures_all) continue;
      for (std::size_t i = begin; i < end; ++i) candidates_[i].key = measure(candidates_[i]);
      if (end - begin > 1) order_by_distance(begin, end);
    }
    return list(enough);
  }
  // The same where the keys are the distances.
  Ranking rank() {
    return rank([](const Candidate& candidate) { return candidate.key; });
  }

 private:
  // Tightening has a fixed cost, so it waits for at least this many new candidates.
  static constexpr std::size_t kSpareCandidates = 32;

  void sort_by_key();
  void order_by_distance(std::size_t begin, std::size_t end);
  Ranking list(std::size_t enough);

  const Demand* demand_;
  DistanceForm form_;
  bool own_points_;
  std::size_t count_;
  std::size_t own_point_ = SIZE_MAX;
  KeyMargin margin_;
  double radius_ = HUGE_VAL;
  double bound_ = HUGE_VAL;
  std::size_t trigger_ = 0;
  std::vector<Candidate> candidates_;  // once measured, a candidate's key is its distance
  std::vector<std::uint32_t> points_;
  std::vector<std::uint8_t> tied_;
  std::vector<double> distances_;
};

}  // namespace nearvote
