#include "oracle.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

namespace nearvote::test::oracle {
namespace {

// The order of NumPy's sum. It is part of the definition, because it decides the near ties.
double pairwise_sum(std::span<const double> terms) {
  if (terms.size() > 128) {
    const std::size_t half = terms.size() / 16 * 8;
    return pairwise_sum(terms.first(half)) + pairwise_sum(terms.subspan(half));
  }
  const std::size_t whole = terms.size() / 8 * 8;
  std::array<double, 8> s{};
  for (std::size_t j = 0; j < whole; ++j) s[j % 8] += terms[j];
  double sum = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]));
  for (const double term : terms.subspan(whole)) sum += term;
  return sum;
}

double weighted_power(double gap, double weight, double p) {
  if (std::isinf(p)) return weight > 0 ? gap : 0;
  if (p == 1) return weight * gap;
  return weight * (p == 2 ? gap * gap : std::pow(gap, p));
}

double norm_of(std::span<const double> terms, double p) {
  if (std::isinf(p)) return *std::max_element(terms.begin(), terms.end());
  return p == 2 ? std::sqrt(pairwise_sum(terms)) : std::pow(pairwise_sum(terms), 1 / p);
}

// The weight on the stretch of ranks from `start` to `stop`.
double weight_between(std::span<const double> rank_weights, double start, double stop) {
  double weight = 0;
  for (std::size_t i = 0; i < rank_weights.size(); ++i) {
    const auto rank = static_cast<double>(i);
    weight += rank_weights[i] * std::max(0.0, std::min(rank + 1, stop) - std::max(rank, start));
  }
  return weight;
}

}  // namespace

std::vector<double> distances(const Table& rows, std::span<const double> query,
                              const Metric& metric) {
  std::vector<double> result(rows.rows());
  std::vector<double> terms(query.size());
  for (std::size_t i = 0; i < rows.rows(); ++i) {
    const auto row = rows.row(i);
    for (std::size_t j = 0; j < query.size(); ++j) {
      const double weight = metric.weights.empty() ? 1 : metric.weights[j];
      terms[j] = weighted_power(std::abs(row[j] - query[j]), weight, metric.p);
    }
    result[i] = norm_of(terms, metric.p);
  }
  return result;
}

std::vector<std::size_t> ranked_rows(std::span<const double> distances,
                                     std::optional<std::size_t> skipped) {
  std::vector<std::size_t> rows(distances.size());
  std::iota(rows.begin(), rows.end(), 0);
  if (skipped) std::erase(rows, *skipped);
  std::stable_sort(rows.begin(), rows.end(),
                   [&](std::size_t a, std::size_t b) { return distances[a] < distances[b]; });
  return rows;
}

std::vector<double> shares(std::span<const double> distances, const Ballot& ballot) {
  std::map<std::pair<double, double>, std::vector<std::size_t>> groups;
  for (std::size_t row = 0; row < distances.size(); ++row) {
    const double priority = ballot.priorities.empty() ? 0 : ballot.priorities[row];
    if (ballot.masses[row] > 0) groups[{distances[row], priority}].push_back(row);
  }
  double nearest = groups.begin()->first.first;
  const auto next = groups.upper_bound({nearest, HUGE_VAL});
  if (ballot.tempers_matches && next != groups.end() && next->first.first > 16 * nearest) {
    nearest = next->first.first;
  }
  const bool has_exact_match = nearest == 0;
  std::vector<double> result(distances.size(), 0.0);
  double start = 0;
  for (const auto& [key, rows] : groups) {
    if (start >= static_cast<double>(ballot.rank_weights.size())) break;
    double mass = 0;
    for (const std::size_t row : rows) mass += ballot.masses[row];
    double weight = weight_between(ballot.rank_weights, start, start + mass);
    if (ballot.distance_power > 0) {
      weight *= has_exact_match ? static_cast<double>(key.first == 0)
                                : std::pow(std::max(key.first, nearest), -ballot.distance_power);
    }
    for (const std::size_t row : rows) result[row] = weight * (ballot.masses[row] / mass);
    start += mass;
  }
  const double total = std::accumulate(result.begin(), result.end(), 0.0);
  for (double& share : result) share /= total;
  return result;
}

std::vector<double> class_scores(std::span<const double> shares,
                                 std::span<const std::int32_t> labels, std::size_t class_count) {
  std::vector<double> scores(class_count, 0.0);
  for (std::size_t row = 0; row < shares.size(); ++row) {
    scores[static_cast<std::size_t>(labels[row])] += shares[row];
  }
  return scores;
}

}  // namespace nearvote::test::oracle
