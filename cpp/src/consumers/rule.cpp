#include "nearvote/rule.hpp"

#include <algorithm>

#include "support/compensated_sum.hpp"
#include "support/require.hpp"

namespace nearvote {

Rule::Rule(std::span<const double> weights, double distance_power, std::size_t ranks)
    : ranks_(ranks > 0 ? ranks : weights.size()),
      distance_power_(distance_power),
      weights_(weights.begin(), weights.end()) {
  require(!weights.empty() && weights.size() % ranks_ == 0, "Each rank must have a weight.");
  require(std::isfinite(distance_power) && distance_power >= 0,
          "The distance power must be finite and not negative.");
  is_signed_ = std::ranges::any_of(weights, [](double weight) { return weight < 0; });
  for (std::size_t begin = 0; begin < weights_.size(); begin += ranks_) {
    const auto row = std::span(weights_).subspan(begin, ranks_);
    CompensatedSum given;
    for (const double weight : row) given += weight;
    const double total = given.value();
    require(std::isfinite(total) && total > 0, "Weights must be finite, with a positive sum.");
    require(distance_power == 0 || (!is_signed_ && row[0] > 0),
            "A distance power needs weights that start positive and are never negative.");
    CompensatedSum sum;
    double absolute_sum = 0;
    cumulative_.push_back(0);
    for (double& weight : row) {
      weight /= total;
      sum += weight;
      absolute_sum += std::abs(weight);
      cumulative_.push_back(sum.value());
    }
    require(absolute_sum < 1e9, "The weights cancel too closely to be used.");
    absolute_total_ = std::max(absolute_total_, absolute_sum);
  }
}

Request Rule::request_for(const NeighborhoodSource& source) const {
  require(is_shared() || weights_.size() / ranks_ == source.size(),
          "There must be one row of weights, or one per query.");
  return {ranks_, distance_power_ != 0};
}

// The weight per unit of mass between `before` and `before + mass`. Partly covered ranks are taken
// from the weights themselves, so that a tiny mass keeps its relative precision.
double Rule::mean_weight(std::size_t query, double before, double mass) const {
  const auto ranks = static_cast<double>(ranks_);
  if (before >= ranks) return 0;
  const std::span<const double> row = weights(query);
  const auto first = static_cast<std::size_t>(before);
  const auto first_end = static_cast<double>(first + 1);
  if (before + mass <= first_end) return row[first];

  const double end = std::min(before + mass, ranks);
  const auto last = static_cast<std::size_t>(end);
  const double* cumulative = &cumulative_[row_of(query) * (ranks_ + 1)];
  double weight = row[first] * (first_end - before) + (cumulative[last] - cumulative[first + 1]);
  if (last < ranks_) weight += row[last] * (end - static_cast<double>(last));
  return weight / mass;
}

std::span<const double> Rule::weigh_groups(std::size_t query, const Neighborhood& near,
                                           Buffer<double>& scratch) const {
  const std::size_t size = near.voters.size();
  scratch.resize(size);
  if (!near.masses && !near.tied && size <= ranks_) {
    std::copy_n(weights(query).begin(), size, scratch.begin());
  } else {
    near.for_each_group([&](std::size_t begin, std::size_t end, double before, double mass) {
      const double weight = mean_weight(query, before, mass);
      for (std::size_t i = begin; i < end; ++i) scratch[i] = weight * near.mass(i);
    });
  }
  if (distance_power_ == 0) return scratch;

  double total = 0;
  for (std::size_t i = 0; i < size; ++i) {
    scratch[i] *= distance_factor(near.distances[i], near.distances[0], distance_power_);
    total += scratch[i];
  }
  if (total > 0) {
    for (double& weight : scratch) weight /= total;
  }
  return scratch;
}

void rank_distances(const NeighborhoodSource& source, std::size_t ranks, std::span<double> out) {
  require(ranks > 0 && out.size() == source.size() * ranks,
          "The output must hold one distance per query and rank.");
  // Masses that add up to a whole number must not reach into the next rank by their rounding.
  constexpr double kPastRounding = 1 - 1e-10;
  source.visit({ranks, true}, [&]() -> Consumer {
    return [&](std::size_t query, const Neighborhood& near) {
      const auto row = out.subspan(query * ranks, ranks);
      std::size_t rank = 0;
      double distance = 0;
      near.for_each_group([&](std::size_t begin, std::size_t, double before, double mass) {
        distance = near.distances[begin];
        const double end = (before + mass) * kPastRounding;
        while (rank < ranks && static_cast<double>(rank) < end) row[rank++] = distance;
      });
      std::ranges::fill(row.subspan(rank), distance);
    };
  });
}

}  // namespace nearvote
