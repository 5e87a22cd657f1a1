#include "stages.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "bisection.hpp"
#include "nearvote/electorate.hpp"
#include "nearvote/heap.hpp"
#include "nearvote/neighbors.hpp"
#include "nearvote/vote.hpp"
#include "oracle.hpp"
#include "timing.hpp"

namespace nearvote::bench {
namespace {

namespace oracle = test::oracle;

constexpr std::size_t kCheckedQueries = 4;

// Odd rows are of class 1, whose mean lies 2 away.
test::Table draw(std::size_t rows, std::size_t columns, std::uint64_t seed) {
  test::Random random(seed);
  const double shift = 2 / std::sqrt(static_cast<double>(columns));
  std::vector<double> values(rows * columns);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double radius = std::sqrt(-2 * std::log1p(-random.uniform()));
    const double normal = radius * std::cos(2 * std::numbers::pi * random.uniform());
    values[i] = normal + (i / columns % 2 == 1 ? shift : 0);
  }
  return {std::move(values), columns, true};
}

Bisection* bisection_for([[maybe_unused]] SimdLevel level) {
#ifdef __x86_64__
  if (level == SimdLevel::avx512) return avx512::select_by_bisection;
  if (level == SimdLevel::avx2) return avx2::select_by_bisection;
#endif
  return baseline::select_by_bisection;
}

void time_selection(const Problem& problem, std::size_t k, SimdLevel level, Timings& timings) {
  constexpr std::size_t kWidestVector = 16;
  const std::vector<double> distances = oracle::distances(problem.rows, problem.queries.row(0));
  std::vector<float> keys(distances.begin(), distances.end());
  keys.resize((keys.size() + kWidestVector - 1) / kWidestVector * kWidestVector, HUGE_VALF);
  std::vector<std::size_t> places;
  std::vector<float> smallest;
  timings.heap = best_seconds(keys.size(), [&] { places = select_smallest<float>(keys, k); });
  timings.bisection = best_seconds(keys.size(), [&] { smallest = bisection_for(level)(keys, k); });

  std::vector<float> expected(k);
  std::ranges::partial_sort_copy(keys, expected);
  const auto key_at = [&](std::size_t place) { return keys[place]; };
  timings.is_right &= smallest == expected && std::ranges::equal(places, expected, {}, key_at);
}

void time_queries(const Problem& problem, const Index& index, std::size_t k,
                  const Execution& execution, Timings& timings) {
  const Matrix queries = problem.queries.matrix();
  const std::size_t count = queries.rows();
  std::vector<std::int64_t> neighbors(count * k);
  timings.search =
      best_seconds(count, [&] { find_neighbors(index, queries, {k, neighbors}, execution); });

  for (std::size_t query = 0; query < count; query += count / kCheckedQueries + 1) {
    const auto ranked =
        oracle::ranked_rows(oracle::distances(problem.rows, problem.queries.row(query)));
    timings.is_right &=
        std::ranges::equal(std::span(neighbors).subspan(query * k, k), std::span(ranked).first(k),
                           std::cmp_equal<std::int64_t, std::size_t>);
  }
  const VoteTiming vote = time_vote(problem, index, k, execution);
  timings.vote = vote.seconds;
  timings.is_right &= vote.is_right;
}

}  // namespace

Problem::Problem(std::size_t row_count, std::size_t columns, std::size_t query_count)
    : labels(row_count), rows(draw(row_count, columns, 1)), queries(draw(query_count, columns, 2)) {
  for (std::size_t row = 1; row < row_count; row += 2) labels[row] = 1;
}

Problem::Problem(std::vector<std::int32_t> row_labels, test::Table row_table,
                 test::Table query_table)
    : labels(std::move(row_labels)), rows(std::move(row_table)), queries(std::move(query_table)) {}

VoteTiming time_vote(const Problem& problem, const PointIndex& index, std::size_t k,
                     const Execution& execution) {
  // Weights that fall evenly: the optimal ones in two dimensions.
  oracle::Ballot ballot{std::vector<double>(k), std::vector<double>(index.row_count(), 1.0)};
  for (std::size_t rank = 0; rank < k; ++rank) {
    ballot.rank_weights[rank] =
        static_cast<double>(2 * (k - rank) - 1) / static_cast<double>(k * k);
  }
  const Electorate voters(index, {.class_count = 2, .labels = problem.labels});
  const QueryBatch batch(voters, problem.queries.matrix(), execution);
  const Rule rule(ballot.rank_weights);
  const std::size_t count = batch.size();
  std::vector<double> scores(2 * count);
  VoteTiming timing{best_seconds(count, [&] { predict_probabilities(batch, rule, {}, scores); })};

  for (std::size_t query = 0; query < count; query += count / kCheckedQueries + 1) {
    const auto distances = oracle::distances(problem.rows, problem.queries.row(query));
    const auto expected =
        oracle::class_scores(oracle::shares(distances, ballot), problem.labels, 2);
    timing.is_right &= std::abs(scores[2 * query] - expected[0]) <= kVoteTolerance;
  }
  return timing;
}

Timings run_stages(const Problem& problem, const IndexOptions& options, std::size_t threads) {
  const Execution execution{threads};
  const Matrix rows = problem.rows.matrix();
  const Index index(rows, options, execution);
  Timings timings{.algorithm = index.algorithm()};
  timings.build = best_seconds(1, [&] { const Index again(rows, options, execution); });
  time_selection(problem, options.expected_k, index.simd_level(), timings);
  time_queries(problem, index, options.expected_k, execution, timings);
  return timings;
}

}  // namespace nearvote::bench
