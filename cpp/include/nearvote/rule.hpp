#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "nearvote/neighborhood.hpp"

namespace nearvote {

// A rule is the weight of each rank, scaled to sum to 1, and optionally multiplied by
// distance^-power.
class Rule {
 public:
  // `weights` is one row for all queries or, with `ranks` given, a row of that length per query.
  explicit Rule(std::span<const double> weights, double distance_power = 0, std::size_t ranks = 0,
                bool tempers_matches = false);

  std::size_t ranks() const { return ranks_; }
  double distance_power() const { return distance_power_; }
  bool tempers_matches() const { return tempers_matches_; }
  bool is_signed() const { return is_signed_; }
  // No neighbourhood's weights add up to more in absolute value.
  double absolute_total() const { return absolute_total_; }
  bool is_shared() const { return weights_.size() == ranks_; }
  std::span<const double> weights(std::size_t query = 0) const {
    return {&weights_[row_of(query) * ranks_], ranks_};
  }
  // The weight on ranks 1 to `ranks`.
  double weight_up_to(std::size_t ranks) const { return table_[ranks].before; }

  // The weight on a mass that has `before` ahead of it.
  double weight_on(double before, double mass) const;

  // The distance that distance_factor() takes as the nearest. A rule that tempers matches takes
  // voters that are far nearer than all others as evidence and not as the answer: they count as
  // being as far as the next ones. There must be a voter.
  double nearest_distance(const Neighborhood& near) const {
    constexpr double kMatchRatio = 16;
    const double nearest = near.distances[0];
    for (std::size_t i = 1; tempers_matches_ && i < near.voters.size(); ++i) {
      const double next = near.distances[i];
      if (next != nearest) return next > kMatchRatio * nearest ? next : nearest;
    }
    return nearest;
  }

  // Throws unless the rule has a row for each query of `source`.
  Request request_for(const NeighborhoodSource& source) const;

  // The weight of each voter. The result lives in the rule or in `scratch`.
  std::span<const double> weigh(std::size_t query, const Neighborhood& near,
                                Buffer<double>& scratch) const {
    if (!near.masses && !near.tied && distance_power_ == 0 && near.voters.size() <= ranks_) {
      return weights(query).first(near.voters.size());
    }
    return weigh_groups(query, near, scratch);
  }

 private:
  // A rank's weight, and that of all the ranks before it.
  struct Rank {
    double weight;
    double before;
  };
  class Walk;

  std::size_t row_of(std::size_t query) const { return is_shared() ? 0 : query; }
  std::span<const double> weigh_groups(std::size_t query, const Neighborhood& near,
                                       Buffer<double>& scratch) const;

  std::size_t ranks_;
  double distance_power_;
  std::vector<double> weights_;
  std::vector<Rank> table_;  // each row ends in one more rank, of weight 0
  double absolute_total_ = 1;
  bool is_signed_ = false;
  bool tempers_matches_;
};

// distance^-power relative to the nearest voter's, so that it cannot overflow. Where that voter is
// an exact match, the exact matches take all the weight.
inline double distance_factor(double distance, double nearest, double power) {
  if (power == 0 || distance <= nearest) return 1;
  const double ratio = nearest / distance;
  double squared = ratio;
  for (int exponent = 1; exponent <= 16; exponent *= 2, squared *= squared) {
    if (power == exponent) return squared;
  }
  return std::pow(ratio, power);
}

// The distance at which each of the first `ranks` ranks begins: queries x ranks.
void rank_distances(const NeighborhoodSource& source, std::size_t ranks, std::span<double> out);

}  // namespace nearvote
