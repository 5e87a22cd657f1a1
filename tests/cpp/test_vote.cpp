#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "check.hpp"
#include "nearvote/electorate.hpp"
#include "nearvote/evidence.hpp"
#include "nearvote/held_out.hpp"
#include "nearvote/mean.hpp"
#include "nearvote/tuning.hpp"
#include "nearvote/vote.hpp"
#include "oracle.hpp"

namespace nearvote::test {
namespace {

constexpr std::size_t kClasses = 3;
constexpr std::size_t kRows = 600;
constexpr std::size_t kQueries = 6;
constexpr double kTolerance = 1e-11;

enum class Masses : std::uint8_t { unit, whole, uneven };

// A training set, and the right share of each of its rows in each query's vote.
struct Election {
  Sample sample;
  oracle::Ballot ballot;
  std::vector<std::int32_t> labels = {};
  std::vector<double> targets = {};
  bool gives_masses = false;
  std::vector<std::size_t> left_out = {};  // if not empty, these rows are the queries
  std::vector<double> removed_masses = {};
  std::vector<std::uint64_t> groups = {};  // if not empty, a query's whole group is left out
  bool asks_from_afar = false;  // the left-out rows are searched from the sample's queries
  std::vector<std::vector<double>> shares = {};

  Rule rule() const {
    return Rule(ballot.rank_weights, ballot.distance_power, 0, ballot.tempers_matches);
  }
  std::vector<double> scores(std::size_t query) const {
    return oracle::class_scores(shares[query], labels, kClasses);
  }
  std::span<const double> place_of(std::size_t query) const {
    return asks_from_afar ? sample.queries.row(query) : sample.rows.row(left_out[query]);
  }
  double mean(std::size_t query) const {
    return std::inner_product(targets.begin(), targets.end(), shares[query].begin(), 0.0);
  }
};

// The long tail lets predict_classes settle most votes by a short first search.
std::vector<double> falling_weights() {
  std::vector<double> weights{1};
  while (weights.size() < 40) weights.push_back(0.7 * weights.back());
  return weights;
}

Election make_election(Shape shape, Masses masses, bool by_priority, double power) {
  Election election{make_sample(shape, kRows, 4, kQueries), {falling_weights(), {}, {}, power}};
  election.gives_masses = masses != Masses::unit;
  Random random(3);
  for (std::size_t row = 0; row < kRows; ++row) {
    election.labels.push_back(static_cast<std::int32_t>(random.below(kClasses)));
    election.targets.push_back(random.uniform());
    double mass = 1;
    if (masses == Masses::whole) mass = 1 + random.whole_below(3);
    if (masses == Masses::uneven) mass = random.whole_below(4) * random.uniform();
    election.ballot.masses.push_back(mass);
    if (by_priority) election.ballot.priorities.push_back(random.uniform());
  }
  return election;
}

void add_queries(Election& election) {
  for (std::size_t query = 0; query < kQueries; ++query) {
    const auto distances =
        oracle::distances(election.sample.rows, election.sample.queries.row(query));
    election.shares.push_back(oracle::shares(distances, election.ballot));
  }
}

// Odd queries lose their whole mass, and even ones half of it.
void leave_rows_out(Election& election) {
  const Table& rows = election.sample.rows;
  for (std::size_t query = 0; query < kQueries; ++query) {
    const std::size_t row = 97 * query % kRows;
    oracle::Ballot rest = election.ballot;
    election.left_out.push_back(row);
    election.removed_masses.push_back(rest.masses[row] * (query % 2 == 0 ? 0.5 : 1));
    rest.masses[row] -= election.removed_masses.back();
    election.shares.push_back(
        oracle::shares(oracle::distances(rows, election.place_of(query)), rest));
  }
}

// One group is large, and the others are small. Each has rows in many piles.
void leave_groups_out(Election& election) {
  const Table& rows = election.sample.rows;
  for (std::size_t row = 0; row < kRows; ++row) election.groups.push_back(row % 2 * (row % 61));
  for (std::size_t query = 0; query < kQueries; ++query) {
    const std::size_t own = 97 * query % kRows;
    oracle::Ballot rest = election.ballot;
    election.left_out.push_back(own);
    for (std::size_t row = 0; row < kRows; ++row) {
      if (election.groups[row] == election.groups[own]) rest.masses[row] = 0;
    }
    election.shares.push_back(
        oracle::shares(oracle::distances(rows, election.place_of(query)), rest));
  }
}

template <void (*kPose)(Election&)>
void from_afar(Election& election) {
  election.asks_from_afar = true;
  kPose(election);
}

using Check = std::function<void(const Election&, const NeighborhoodSource&)>;

void check_on_every_engine(const Election& election, bool classifies, const Check& verify) {
  RowFacts facts = classifies ? RowFacts{.class_count = kClasses, .labels = election.labels}
                              : RowFacts{.target_count = 1, .targets = election.targets};
  if (election.gives_masses) facts.masses = election.ballot.masses;
  facts.priorities = election.ballot.priorities;
  for (const IndexOptions& options : every_engine()) {
    const Context context(election.sample.name + ", " + describe(options));
    const Index index(election.sample.rows.matrix(), options);
    const Electorate voters(index, facts);
    const auto queries =
        election.asks_from_afar ? std::optional(election.sample.queries.matrix()) : std::nullopt;
    if (election.left_out.empty()) {
      verify(election, QueryBatch(voters, election.sample.queries.matrix()));
    } else if (!election.groups.empty()) {
      verify(election, LeaveGroupsOut(voters, election.left_out, election.groups, {}, queries));
    } else {
      verify(election,
             LeaveOneOut(voters, election.left_out, election.removed_masses, {}, queries));
    }
  }
}

void check_every_election(void (*pose_queries)(Election&), bool classifies, const Check& verify) {
  for (const Shape shape : {Shape::continuous, Shape::lattice, Shape::piles}) {
    for (const Masses masses : {Masses::unit, Masses::whole, Masses::uneven}) {
      for (const bool by_priority : {false, true}) {
        for (const double power : {0.0, 1.0, 2.0}) {
          const Context context("masses " + std::to_string(static_cast<int>(masses)) +
                                (by_priority ? ", priorities" : ", shared ties") + ", power " +
                                std::to_string(power));
          Election election = make_election(shape, masses, by_priority, power);
          election.ballot.tempers_matches = power == 2;
          pose_queries(election);
          check_on_every_engine(election, classifies, verify);
        }
      }
    }
  }
}

std::vector<double> score_alone(const NeighborhoodSource& source, const Rule& rule, Truth truth,
                                Loss loss) {
  const std::vector<double> weights(kQueries, 1.0);
  truth.weights = weights;
  truth.batch_count = kQueries;
  return score_rules(source, std::array{&rule}, truth, loss);
}

void verify_classes(const Election& election, const NeighborhoodSource& source) {
  const Rule rule = election.rule();
  std::vector<double> probabilities(kQueries * kClasses);
  std::vector<std::int32_t> classes(kQueries);
  predict_probabilities(source, rule, {}, probabilities);
  predict_classes(source, rule, {}, classes);
  const std::vector<std::int32_t> truth(kQueries, 1);
  const auto losses = score_alone(source, rule, {.labels = truth}, Loss::brier);
  for (std::size_t query = 0; query < kQueries; ++query) {
    const std::vector<double> scores = election.scores(query);
    double brier = 0;
    for (std::size_t label = 0; label < kClasses; ++label) {
      CHECK_NEAR(probabilities[query * kClasses + label], scores[label], kTolerance);
      brier += std::pow(scores[label] - (label == 1 ? 1 : 0), 2);
    }
    CHECK_NEAR(losses[query], brier, kTolerance);
    const double best = *std::max_element(scores.begin(), scores.end());
    const auto leads = [&](double score) { return score >= best - kVoteTolerance; };
    CHECK(classes[query] == std::find_if(scores.begin(), scores.end(), leads) - scores.begin());
  }
}

void verify_means(const Election& election, const NeighborhoodSource& source) {
  const Rule rule = election.rule();
  std::vector<double> means(kQueries);
  std::vector<double> deviations(kQueries);
  predict_means(source, rule, means, deviations);
  const std::vector<double> truth(kQueries, 2.0);
  const auto losses = score_alone(source, rule, {.targets = truth}, Loss::absolute_error);
  for (std::size_t query = 0; query < kQueries; ++query) {
    const double mean = election.mean(query);
    double variance = 0;
    for (std::size_t row = 0; row < kRows; ++row) {
      const double gap = election.targets[row] - mean;
      variance += election.shares[query][row] * gap * gap;
    }
    CHECK_NEAR(means[query], mean, kTolerance);
    CHECK_NEAR(deviations[query] * deviations[query], variance, kTolerance);
    CHECK_NEAR(losses[query], 2 - mean, kTolerance);
  }
}

void verify_shares(const Election& election, const NeighborhoodSource& source) {
  const auto by_query = share_votes(source, election.rule(), {}, 0);
  const auto weightiest = share_votes(source, election.rule(), {}, 1);
  std::vector<double> medians(kQueries);
  predict_quantiles(source, election.rule(), std::array{0.5}, medians);
  for (std::size_t query = 0; query < kQueries; ++query) {
    std::vector<double> shares(kRows, 0.0);
    for (const RowShare& each : by_query[query]) shares[each.row] = each.share;
    double below = 0;
    double up_to = 0;
    for (std::size_t row = 0; row < kRows; ++row) {
      CHECK_NEAR(shares[row], election.shares[query][row], kTolerance);
      below += election.targets[row] < medians[query] ? shares[row] : 0;
      up_to += election.targets[row] <= medians[query] ? shares[row] : 0;
    }
    CHECK(below < 0.5 && up_to > 0.5 - kTolerance);
    CHECK_NEAR(weightiest[query].at(0).share, std::ranges::max(shares), kTolerance);
  }
}

TEST(shares_and_quantiles_match_the_oracle) {
  for (const auto pose : {add_queries, leave_rows_out, leave_groups_out}) {
    check_every_election(pose, false, verify_shares);
  }
}
TEST(votes_and_means_without_a_group_match_the_oracle) {
  check_every_election(leave_groups_out, true, verify_classes);
  check_every_election(leave_groups_out, false, verify_means);
}
TEST(rows_left_out_of_a_search_from_elsewhere_match_the_oracle) {
  check_every_election(from_afar<leave_rows_out>, true, verify_classes);
  check_every_election(from_afar<leave_groups_out>, false, verify_means);
}
TEST(votes_match_the_oracle) { check_every_election(add_queries, true, verify_classes); }
TEST(means_match_the_oracle) { check_every_election(add_queries, false, verify_means); }
TEST(left_out_votes_match_the_oracle) {
  check_every_election(leave_rows_out, true, verify_classes);
}
TEST(left_out_means_match_the_oracle) { check_every_election(leave_rows_out, false, verify_means); }

TEST(a_tied_vote_follows_the_options) {
  const Table rows({1, 2}, 1);
  const Table query({0}, 1);
  const std::vector<std::int32_t> labels{2, 1};
  const Index index(rows.matrix());
  const Electorate voters(index, {.class_count = 3, .labels = labels});
  const auto winner = [&](const VoteOptions& options) {
    std::array<std::int32_t, 1> found{};
    predict_classes(QueryBatch(voters, query.matrix()), Rule(std::array{1.0, 1.0}), options, found);
    return found[0];
  };
  CHECK(winner({.ties = VoteTies::first}) == 1);
  CHECK(winner({.ties = VoteTies::nearest}) == 2);
  CHECK(winner({.class_weights = std::array{9.0, 1.0, 1.5}}) == 2);
}

TEST(long_rules_score_heavy_piles_as_they_predict) {
  constexpr std::size_t kMany = 20'000;
  Random random(5);
  std::vector<double> places;
  std::vector<double> targets;
  for (std::size_t row = 0; row < kMany; ++row) {
    places.push_back(row % 4 == 0 ? 9 * random.uniform() : random.whole_below(9));
    targets.push_back(random.uniform());
  }
  const Table rows(places, 1);
  const Index index(rows.matrix());
  const Electorate voters(index, {.target_count = 1, .targets = targets});
  const Table queries({0.1, 2, 3.5, 4.7, 8, 20}, 1);
  const QueryBatch source(voters, queries.matrix());
  const std::vector<double> zeros(kQueries, 0.0);
  std::vector<double> weights(9000);
  std::iota(weights.rbegin(), weights.rend(), 1.0);
  const Rule rule(weights);
  std::vector<double> means(kQueries);
  predict_means(source, rule, means);
  const auto losses = score_alone(source, rule, {.targets = zeros}, Loss::absolute_error);
  for (std::size_t query = 0; query < kQueries; ++query) {
    const auto distances = oracle::distances(rows, queries.row(query));
    const auto shares = oracle::shares(distances, {weights, std::vector<double>(kMany, 1.0)});
    const double mean = std::inner_product(targets.begin(), targets.end(), shares.begin(), 0.0);
    CHECK_NEAR(means[query], mean, kTolerance);
    CHECK_NEAR(losses[query], mean, kTolerance);
  }
}

TEST(rules_scored_together_on_threads_match_their_own_predictions) {
  const Election election = make_election(Shape::continuous, Masses::unit, false, 0);
  const Index index(election.sample.rows.matrix());
  const Electorate voters(index, {.target_count = 1, .targets = election.targets});
  std::vector<std::size_t> rows(kRows);
  std::iota(rows.begin(), rows.end(), 0);
  const std::vector<double> ones(kRows, 1.0);
  const LeaveOneOut source(voters, rows, ones, {.threads = 3});

  const Rule nearest(std::array{1.0});
  const Rule falling(falling_weights());
  const Rule by_distance(std::vector<double>(9, 1.0), 2);
  const Rule tempered(std::vector<double>(9, 1.0), 2, 0, true);
  const std::array rules{&nearest, &falling, &by_distance, &tempered};
  const auto losses = score_rules(source, rules, {.targets = election.targets, .weights = ones},
                                  Loss::squared_error);
  for (std::size_t i = 0; i < rules.size(); ++i) {
    std::vector<double> means(kRows);
    predict_means(source, *rules[i], means);
    double loss = 0;
    for (const std::size_t row : rows) loss += std::pow(means[row] - election.targets[row], 2);
    CHECK_NEAR(losses[i], loss, 1e-9);
  }
}

}  // namespace
}  // namespace nearvote::test
