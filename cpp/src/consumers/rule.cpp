#include "nearvote/rule.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include "support/compensated_sum.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

// Several partial sums, so that no addition waits for the one before.
double sum_of(std::span<const double> values) {
  std::array<double, 4> sums{};
  std::size_t i = 0;
  for (; i + sums.size() <= values.size(); i += sums.size()) {
    for (std::size_t j = 0; j < sums.size(); ++j) sums[j] += values[i + j];
  }
  for (; i < values.size(); ++i) sums[0] += values[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// distance_factor() for a power of 2^kSquarings and no exact match, in a loop that vectorises.
template <int kSquarings>
void multiply_by_factors(std::span<const double> weights, const double* distances, double nearest,
                         double* out) {
  for (std::size_t i = 0; i < weights.size(); ++i) {
    double factor = nearest / std::max(distances[i], nearest);
    for (int squaring = 0; squaring < kSquarings; ++squaring) factor *= factor;
    out[i] = weights[i] * factor;
  }
}

// Writes the weights times their distance factors, scaled to sum to 1. `out` may be `weights`.
void weigh_by_distance(std::span<const double> weights, const double* distances, double nearest,
                       double power, std::span<double> out) {
  constexpr std::array kByPower{multiply_by_factors<0>, multiply_by_factors<1>,
                                multiply_by_factors<2>, multiply_by_factors<3>,
                                multiply_by_factors<4>};
  std::size_t squarings = 0;
  while (squarings < kByPower.size() && power != 1 << squarings) ++squarings;
  const bool is_usual = nearest > 0 && nearest < HUGE_VAL;
  if (is_usual && squarings < kByPower.size()) {
    kByPower[squarings](weights, distances, nearest, out.data());
  } else {
    for (std::size_t i = 0; i < weights.size(); ++i) {
      out[i] = weights[i] * distance_factor(distances[i], nearest, power);
    }
  }
  // Division is slower, but leaves an exact match with exactly 1, and cannot overflow.
  const double total = sum_of(out);
  if (is_usual && std::isnormal(total)) {
    for (double& weight : out) weight *= 1 / total;
  } else if (total > 0) {
    for (double& weight : out) weight /= total;
  }
}

}  // namespace

Rule::Rule(std::span<const double> weights, double distance_power, std::size_t ranks,
           bool tempers_matches)
    : ranks_(ranks > 0 ? ranks : weights.size()),
      distance_power_(distance_power),
      weights_(weights.begin(), weights.end()),
      tempers_matches_(tempers_matches && distance_power != 0) {
  require(!weights.empty() && weights.size() % ranks_ == 0, "Each rank must have a weight.");
  require(std::isfinite(distance_power) && distance_power >= 0,
          "The distance power must be finite and not negative.");
  is_signed_ = std::ranges::any_of(weights, [](double weight) { return weight < 0; });
  table_.reserve(weights_.size() / ranks_ * (ranks_ + 1));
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
    for (double& weight : row) {
      weight /= total;
      table_.push_back({weight, sum.value()});
      sum += weight;
      absolute_sum += std::abs(weight);
    }
    table_.push_back({0, sum.value()});
    require(absolute_sum < 1e9, "The weights cancel too closely to be used.");
    absolute_total_ = std::max(absolute_total_, absolute_sum);
  }
}

Request Rule::request_for(const NeighborhoodSource& source) const {
  require(is_shared() || weights_.size() / ranks_ == source.size(),
          "There must be one row of weights, or one per query.");
  return {ranks_, distance_power_ != 0};
}

// A walk goes along a rule's ranks, and gives each mass in turn the weight of those that it covers.
class Rule::Walk {
 public:
  Walk(const Rule& rule, std::size_t query, double before = 0)
      : table_(&rule.table_[rule.row_of(query) * (rule.ranks_ + 1)]),
        end_(static_cast<double>(rule.ranks_)) {
    move_by(before);
  }

  // Partly covered ranks are taken from the weights themselves, so that a tiny mass keeps its
  // relative precision. Where a mass ends is hard to predict, so there is no branch.
  double take(double mass) {
    const std::int64_t first = rank_;
    const double first_end = rank_start_ + 1;
    const double of_first = std::min(mass, first_end - place_);
    move_by(mass);
    const double of_last = place_ - std::min(std::max(rank_start_, first_end), place_);
    const double between = table_[rank_].before - table_[std::min(first + 1, rank_)].before;
    return table_[first].weight * of_first + between + table_[rank_].weight * of_last;
  }

  // The same, but quicker where most masses are single rows.
  double take_row_or(double mass) {
    if (mass != 1 || place_ != rank_start_) return take(mass);
    const double weight = table_[rank_].weight;
    move_by(1);
    return weight;
  }

 private:
  void move_by(double mass) {
    covered_ += mass;
    place_ = std::min(covered_, end_);
    rank_ = static_cast<std::int64_t>(place_);
    rank_start_ = static_cast<double>(rank_);
  }

  const Rank* table_;
  double end_;
  double covered_ = 0;
  double place_ = 0;  // the mass covered, up to the end of the ranks
  std::int64_t rank_ = 0;
  double rank_start_ = 0;
};

double Rule::weight_on(double before, double mass) const {
  return Walk(*this, 0, before).take(mass);
}

std::span<const double> Rule::weigh_groups(std::size_t query, const Neighborhood& near,
                                           Buffer<double>& scratch) const {
  const std::size_t size = near.voters.size();
  if (scratch.size() < size) scratch.resize(size);
  const std::span out(scratch.data(), size);
  std::span<const double> by_rank = out;
  Walk walk(*this, query);
  if (near.tied) {
    near.for_each_group([&](std::size_t begin, std::size_t end, double, double mass) {
      const double weight = walk.take_row_or(mass);
      out[begin] = weight;
      if (end - begin == 1) return;
      const double per_mass = weight / mass;
      for (std::size_t i = begin; i < end; ++i) out[i] = per_mass * near.mass(i);
    });
  } else if (near.masses || size > ranks_) {
    for (std::size_t i = 0; i < size; ++i) out[i] = walk.take(near.mass(i));
  } else {
    by_rank = weights(query).first(size);
  }
  if (distance_power_ == 0 || size == 0) return by_rank;
  weigh_by_distance(by_rank, near.distances, nearest_distance(near), distance_power_, out);
  return out;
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
