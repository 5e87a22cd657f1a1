#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <stdexcept>

#include "check.hpp"
#include "nearvote/mean.hpp"
#include "nearvote/vote.hpp"
#include "oracle.hpp"
#include "sharding.hpp"

namespace nearvote::test {
namespace {

constexpr std::size_t kClasses = 3;
constexpr std::size_t kRows = 300;
constexpr std::size_t kQueries = 8;
constexpr std::size_t kRanks = 25;
constexpr double kTolerance = 1e-11;

void check_sharded_answers(const Sample& sample, std::size_t shard_count, bool has_masses,
                           bool by_priority) {
  Random random(shard_count);
  oracle::Ballot ballot{std::vector<double>(kRanks), {}};
  std::iota(ballot.rank_weights.rbegin(), ballot.rank_weights.rend(), 1.0);
  std::vector<std::int32_t> labels;
  std::vector<double> targets;
  for (std::size_t row = 0; row < kRows; ++row) {
    labels.push_back(static_cast<std::int32_t>(random.below(kClasses)));
    targets.push_back(random.uniform());
    ballot.masses.push_back(has_masses ? random.whole_below(4) * random.uniform() : 1);
    if (by_priority) ballot.priorities.push_back(random.uniform());
  }
  const auto search = [&](RowFacts facts) {
    if (has_masses) facts.masses = ballot.masses;
    facts.priorities = ballot.priorities;
    const Shortlists lists =
        search_in_shards(sample.rows, facts, {}, shard_count, sample.queries, kRanks);
    return Shortlists::checked(lists.columns());  // as if they had crossed the network
  };
  const Shortlists of_labels = search({.class_count = kClasses, .labels = labels});
  const Shortlists of_targets = search({.target_count = 1, .targets = targets});
  const Rule rule(ballot.rank_weights);
  for (std::size_t query = 0; query < kQueries; ++query) {
    const auto shares =
        oracle::shares(oracle::distances(sample.rows, sample.queries.row(query)), ballot);
    std::array<double, kClasses> found{};
    predict_probabilities(ShortlistSource(of_labels, query, 1, DistanceForm::plain), rule, {},
                          found);
    const auto scores = oracle::class_scores(shares, labels, kClasses);
    for (std::size_t i = 0; i < kClasses; ++i) CHECK_NEAR(found.at(i), scores[i], kTolerance);

    double mean = 0;
    double deviation = 0;
    predict_means(ShortlistSource(of_targets, query, 1, DistanceForm::plain), rule, {&mean, 1},
                  {&deviation, 1});
    CHECK_NEAR(mean, std::inner_product(shares.begin(), shares.end(), targets.begin(), 0.0),
               kTolerance);
    double variance = 0;
    for (std::size_t row = 0; row < kRows; ++row) {
      variance += shares[row] * std::pow(targets[row] - mean, 2);
    }
    CHECK_NEAR(deviation * deviation, variance, kTolerance);
  }
}

TEST(merged_shortlists_vote_as_all_the_rows_do) {
  for (const Shape shape : kShapes) {
    const Sample sample = make_sample(shape, kRows, 3, kQueries);
    // The last count leaves each shard fewer rows than there are ranks.
    for (const std::size_t shard_count : {1U, 5U, 23U}) {
      const Context context(sample.name + " in " + std::to_string(shard_count) + " shards");
      for (const bool has_masses : {false, true}) {
        for (const bool by_priority : {false, true}) {
          check_sharded_answers(sample, shard_count, has_masses, by_priority);
        }
      }
    }
  }
}

// A box around one row is as far away as that row.
TEST(a_query_visits_the_boxes_within_its_limit_nearest_first) {
  constexpr std::size_t kBoxes = 21;
  constexpr std::size_t kNear = 9;
  const Sample sample = make_sample(Shape::continuous, kBoxes, 3, kQueries);
  std::vector<std::vector<std::size_t>> shards(kBoxes);
  for (std::size_t row = 0; row < kBoxes; ++row) shards[row] = {row};
  for (const Metric& metric : {Metric{}, Metric{1}, Metric{HUGE_VAL}, Metric{3, {2, 0, 0.1}}}) {
    const BoxTree tree = box_tree_of(sample.rows, shards, metric);
    for (std::size_t query = 0; query < kQueries; ++query) {
      const std::span point = sample.queries.row(query);
      const auto distances = oracle::distances(sample.rows, point, metric);
      const auto ranked = oracle::ranked_rows(distances);
      for (std::size_t place = 0; place < kBoxes; ++place) {
        const auto visitors = tree.queries_by_box(point, {&distances[ranked[kNear]], 1}, place, 1);
        for (std::size_t box = 0; box < kBoxes; ++box) {
          CHECK(visitors[box].empty() != (place <= kNear && box == ranked[place]));
        }
      }
      for (const auto& visitors : tree.queries_by_box(point, std::array{-1.0}, 0, kBoxes)) {
        CHECK(visitors.empty());
      }
    }
  }
}

Shortlists::Columns two_lists() {
  return {.places = {1, 0},
          .starts = {0, 2, 3},
          .distances = {1, 2, 0.5},
          .masses = {1, 0.5, 3},
          .outcomes = {.task = Task::of_classes(2), .labels = {0, 1, 1}}};
}

TEST(a_list_reaches_a_mass_at_the_entry_that_completes_it) {
  const Shortlists lists = Shortlists::checked(two_lists());
  std::array<double, 2> reaches{};
  lists.reaches(1.5, reaches);
  CHECK(reaches == std::array{2.0, 0.5});
  lists.reaches(2, reaches);
  CHECK(reaches == std::array{HUGE_VAL, 0.5});
}

TEST(inconsistent_shortlists_are_refused) {
  using Columns = Shortlists::Columns;
  const std::vector<std::function<void(Columns&)>> faults{
      [](Columns& lists) { lists.starts.clear(); },
      [](Columns& lists) { lists.starts[1] = 4; },
      [](Columns& lists) { lists.places.pop_back(); },
      [](Columns& lists) { lists.distances[0] = 3; },
      [](Columns& lists) { lists.distances[2] = std::nan(""); },
      [](Columns& lists) { lists.masses[1] = 0; },
      [](Columns& lists) { lists.masses.pop_back(); },
      [](Columns& lists) { lists.shares_ties = false; },
      [](Columns& lists) { lists.outcomes.labels[0] = 2; },
      [](Columns& lists) { lists.outcomes.labels.pop_back(); }};
  for (const auto& spoil : faults) {
    Columns columns = two_lists();
    spoil(columns);
    CHECK_THROWS(std::invalid_argument, Shortlists::checked(columns));
  }

  const Shortlists lists = Shortlists::checked(two_lists());
  const Shortlists other = Shortlists::checked({.outcomes = {Task::of_classes(3)}});
  CHECK_THROWS(std::invalid_argument, merge_shortlists(std::array{&lists}, 1, 5));
  CHECK_THROWS(std::invalid_argument, merge_shortlists(std::array{&lists, &other}, 2, 5));
  CHECK_THROWS(std::invalid_argument, ShortlistSource(lists, 1, 2, DistanceForm::plain));
  CHECK_THROWS(std::invalid_argument, BoxTree(std::array{0.0, 1.0, 2.0}, 1, {}));
}

}  // namespace
}  // namespace nearvote::test
