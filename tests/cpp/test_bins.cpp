// The bins must be ranked as a plain sort of their float64 distances ranks them.

#include <algorithm>
#include <numeric>
#include <vector>

#include "check.hpp"
#include "nearvote/bin_index.hpp"
#include "oracle.hpp"
#include "samples.hpp"

namespace nearvote::test {
namespace {

// With a `step`, the values lie on a grid, so that many distances are tied.
Table draw(std::size_t rows, std::size_t axes, double step, double offset, Random& random) {
  std::vector<double> values(rows * axes);
  for (double& value : values) {
    value = offset + (step > 0 ? step * static_cast<double>(random.below(5)) : random.uniform());
  }
  return {std::move(values), axes, true};
}

Table centres_for(const Table& rows, std::size_t count) {
  const std::vector<double> masses(rows.matrix().rows(), 1.0);
  const std::vector<float> centres = cut_bins(rows.matrix(), masses, count);
  return {{centres.begin(), centres.end()}, rows.matrix().columns(), true};
}

std::vector<std::int32_t> one_row_each(const Table& centres) {
  std::vector<std::int32_t> bins(centres.matrix().rows());
  std::iota(bins.begin(), bins.end(), 0);
  return bins;
}

void check_rankings(const Table& centres, const Table& queries, const Demand& demand) {
  const BinIndex index(centres.matrix(), one_row_each(centres));
  std::size_t answered = 0;
  const RankingSink sink = [&](std::size_t query, const Ranking& ranking) {
    const std::vector<double> distances = oracle::distances(centres, queries.row(query));
    const auto ranked = oracle::ranked_rows(distances);
    const std::size_t size = ranking.points.size();
    double covered = 0;
    for (std::size_t i = 0; i < size; ++i) {
      CHECK(ranking.points[i] == ranked[i]);
      const bool is_tied = i > 0 && distances[ranked[i]] == distances[ranked[i - 1]];
      CHECK((ranking.tied && ranking.tied[i] != 0) == is_tied);
      CHECK(!demand.distances || ranking.distances[i] == distances[ranked[i]]);
      covered += demand.masses.empty() ? 1 : demand.masses[ranked[i]];
    }
    const double wanted = demand.masses.empty() ? static_cast<double>(demand.count) : demand.mass;
    CHECK(size == ranked.size() ||
          (covered >= wanted && distances[ranked[size]] > distances[ranked[size - 1]]));
    ++answered;
  };
  index.search(queries.matrix(), {}, demand, [&] { return sink; }, {.threads = 1});
  CHECK(answered == queries.matrix().rows());
}

TEST(bins_are_ranked_exactly_by_count_and_by_mass) {
  Random random(1);
  for (const std::size_t axes : {1U, 2U, 9U, 20U}) {
    for (const std::size_t count : {1U, 7U, 8U, 150U}) {
      for (const auto& [step, offset] :
           {std::pair(0.0, 0.0), {1, 0}, {0, 3e4}, {1e-30, 0}, {1e25, 0}}) {
        const Table centres = centres_for(draw(count, axes, step, offset, random), count);
        std::vector<double> masses(centres.matrix().rows());
        for (double& mass : masses) mass = 0.01 + random.uniform() * random.uniform();
        for (const double away : {0.0, 1e5}) {
          const Table queries = draw(19, axes, step, offset + away, random);
          check_rankings(centres, queries, {.count = 1});
          check_rankings(centres, queries, {.count = 40, .distances = true});
          check_rankings(centres, queries, {.count = 2, .masses = masses, .mass = 5});
        }
      }
    }
  }
}

TEST(bins_lie_closer_to_their_rows_as_there_are_more) {
  Random random(2);
  const Table rows = draw(2000, 2, 0, 0, random);
  for (const std::size_t count : {4U, 64U}) {
    const Table centres = centres_for(rows, count);
    CHECK(centres.matrix().rows() == count);
    std::vector<std::int32_t> bins(2000);
    BinIndex(centres.matrix(), one_row_each(centres)).find_bins(rows.matrix(), bins);
    double squares = 0;
    for (std::size_t row = 0; row < bins.size(); ++row) {
      const std::vector<double> distances = oracle::distances(centres, rows.row(row));
      const double own = distances[static_cast<std::size_t>(bins[row])];
      CHECK(own == std::ranges::min(distances));
      squares += own * own / 2000;
    }
    // Square cells in the unit square leave a mean squared distance of 1 / (6 x their number).
    CHECK_NEAR(6 * static_cast<double>(count) * squares, 1, 0.15);
  }
}

TEST(bins_refuse_what_does_not_fit) {
  const std::vector<float> falling{1, 0};
  const std::vector<float> rising{0, 1};
  const std::vector<std::int32_t> both{0, 1};
  CHECK_THROWS(std::invalid_argument, BinIndex({falling.data(), 2, 1}, both));
  CHECK_THROWS(std::invalid_argument, BinIndex({rising.data(), 1, 1}, both));
  CHECK_THROWS(std::invalid_argument, BinIndex({rising.data(), 2, 1}, std::span(both).first(1)));
}

}  // namespace
}  // namespace nearvote::test
