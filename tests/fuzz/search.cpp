// A libFuzzer harness: any table, on any engine, must give the oracle's neighbours and votes,
// whole and in shards. Shortlists from outside must be refused, or be safe to merge.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "check.hpp"
#include "input.hpp"
#include "nearvote/electorate.hpp"
#include "nearvote/neighbors.hpp"
#include "nearvote/vote.hpp"
#include "oracle.hpp"
#include "sharding.hpp"

namespace nearvote::test {
namespace {

// Makes many values from a few arbitrary ones, so that a short input can fill a deep tree.
class Palette {
 public:
  Palette(Input& input, double limit)
      : random_(input.take(2)), styles_(input.take(1) | 1U << input.below(8)), limit_(limit) {
    for (double& value : values_) value = allowed(input.any_double());
  }

  Table draw_table(std::size_t rows, std::size_t columns, bool as_float) {
    std::vector<double> cells;
    for (std::size_t row = 0; row < rows; ++row) {
      const double center = values_.at(random_.below(2));
      for (std::size_t j = 0; j < columns; ++j) cells.push_back(allowed(draw(center)));
    }
    return {cells, columns, as_float};
  }

 private:
  double allowed(double value) const {
    return std::isnan(value) ? 0 : std::clamp(value, -limit_, limit_);
  }

  double draw(double center) {
    std::size_t style = random_.below(8);
    while ((styles_ >> style & 1U) == 0) style = (style + 1) % 8;
    const double step = values_[2];
    switch (style) {
      case 0:
        return random_.uniform();
      case 1:
        return random_.whole_below(3);
      case 2:
        return center + step * random_.uniform();
      case 3:
        return center + step * random_.whole_below(5);
      case 4:  // a few roundings apart
        return std::bit_cast<double>(std::bit_cast<std::uint64_t>(center) + random_.below(4));
      case 5:  // mostly alike, with outliers
        return random_.below(100) == 0 ? values_[3] : step * random_.uniform();
      case 6:
        return std::bit_cast<double>(random_.bits());
      default:
        return values_.at(random_.below(values_.size()));
    }
  }

  Random random_;
  std::uint64_t styles_;  // a bit for each style of draw() in use
  double limit_;
  std::array<double, 6> values_{};
};

// The gaps are in long double, whose range holds any weighted one, and then relative to the
// greatest.
double wide_distance(std::span<const double> a, std::span<const double> b, const Metric& metric) {
  const auto gap = [&](std::size_t j) {
    const double weight = metric.weights.empty() ? 1 : metric.weights[j];
    const double stretch = weight == 0 || weight == 1 ? weight : std::pow(weight, 1 / metric.p);
    return stretch * std::abs(static_cast<long double>(a[j]) - b[j]);
  };
  long double greatest = 0;
  for (std::size_t j = 0; j < a.size(); ++j) greatest = std::max(greatest, gap(j));
  if (greatest == 0 || std::isinf(metric.p)) return static_cast<double>(greatest);
  double sum = 0;
  for (std::size_t j = 0; j < a.size(); ++j) {
    sum += std::pow(static_cast<double>(gap(j) / greatest), metric.p);
  }
  return static_cast<double>(greatest * std::pow(sum, 1 / metric.p));
}

using DistanceTable = std::vector<std::vector<double>>;  // [query][row]

// At extreme magnitudes no short formula rounds as the library's does. So the oracle ranks the
// library's own distances to all rows, once each is seen to be right to within rounding.
DistanceTable all_distances(const Table& rows, const Table& queries, const Metric& metric) {
  const std::size_t count = rows.rows();
  std::vector<std::int64_t> found(queries.rows() * count);
  std::vector<double> distances(found.size());
  const Index index(rows.matrix(), {metric, Algorithm::kd_tree, 1, SimdLevel::baseline}, {1});
  find_neighbors(index, queries.matrix(), {count, found, distances}, {1});
  DistanceTable table(queries.rows(), std::vector<double>(count, -1.0));
  for (std::size_t i = 0; i < found.size(); ++i) {
    const auto row = static_cast<std::size_t>(found[i]);
    const double expected = wide_distance(rows.row(row), queries.row(i / count), metric);
    CHECK_NEAR(distances[i], expected, 1e-12 * expected + 1e-320);
    CHECK(table[i / count][row] < 0);
    table[i / count][row] = distances[i];
  }
  return table;
}

void check_neighbors(const Index& index, const Table& queries, const DistanceTable& distances,
                     std::size_t k) {
  std::vector<std::int64_t> found(queries.rows() * k);
  find_neighbors(index, queries.matrix(), {k, found}, {1});
  for (std::size_t query = 0; query < queries.rows(); ++query) {
    const std::vector<std::size_t> ranked = oracle::ranked_rows(distances[query]);
    for (std::size_t rank = 0; rank < k; ++rank) {
      CHECK(static_cast<std::size_t>(found[query * k + rank]) == ranked[rank]);
    }
  }
}

void check_votes(const Index& index, const Table& rows, const IndexOptions& options,
                 const Table& queries, const DistanceTable& distances, Input& input) {
  constexpr std::size_t kClasses = 5;
  Random random(input.take(1));
  const std::array masses{1.0, input.one_of({1, 0, 2, 0.3, 1e-9, 1e-200}),
                          input.one_of({1, 0, 7, 0.01, 1e12, 1e150})};
  const bool by_priority = input.flag();
  oracle::Ballot ballot;
  std::vector<std::int32_t> labels;
  for (std::size_t row = 0; row < index.row_count(); ++row) {
    labels.push_back(static_cast<std::int32_t>(random.below(kClasses)));
    ballot.masses.push_back(row == 0 ? 1 : masses.at(random.below(masses.size())));
    if (by_priority) ballot.priorities.push_back(random.uniform());
  }
  ballot.rank_weights.resize(1 + input.below(60));
  for (double& weight : ballot.rank_weights) weight = 0.1 + random.uniform();

  const RowFacts facts{.class_count = kClasses,
                       .labels = labels,
                       .masses = ballot.masses,
                       .priorities = ballot.priorities};
  const auto check_source = [&](const NeighborhoodSource& source) {
    std::vector<double> found(queries.rows() * kClasses);
    predict_probabilities(source, Rule(ballot.rank_weights), {}, found);
    for (std::size_t query = 0; query < queries.rows(); ++query) {
      const auto scores =
          oracle::class_scores(oracle::shares(distances[query], ballot), labels, kClasses);
      for (std::size_t label = 0; label < kClasses; ++label) {
        CHECK_NEAR(found[query * kClasses + label], scores[label], 1e-10);
      }
    }
  };
  const Electorate voters(index, facts);
  check_source(QueryBatch(voters, queries.matrix(), {1}));

  const std::size_t shard_count = 1 + input.below(6);
  const Context context("in " + std::to_string(shard_count) + " shards");
  const Shortlists lists =
      search_in_shards(rows, facts, options, shard_count, queries, ballot.rank_weights.size());
  check_source(ShortlistSource(lists, 0, lists.size(), DistanceForm::plain));
}

// Most of these columns are consistent, and a few are off by one entry or one value.
void check_foreign_lists(Input& input) {
  constexpr std::size_t kQueries = 3;
  const auto about = [&](std::size_t size) { return size + (input.below(32) == 1 ? 1 : 0); };
  const auto value = [&](double usual) {
    return input.below(32) == 1 ? input.any_double() : usual;
  };
  Shortlists::Columns columns{.shares_ties = input.flag(), .outcomes = {Task::of_classes(2)}};
  for (std::size_t lists = input.below(6); lists > 0; --lists) {
    double distance = 0;
    for (std::size_t entries = input.below(5); entries > 0; --entries) {
      distance += input.one_of({0, 1});
      columns.distances.push_back(value(distance));
      columns.masses.push_back(value(1));
      if (!columns.shares_ties) columns.priorities.push_back(value(0));
      columns.outcomes.labels.push_back(static_cast<std::int32_t>(about(input.below(2))));
    }
    columns.places.push_back(static_cast<std::uint32_t>(about(input.below(kQueries))));
    columns.starts.push_back(about(columns.distances.size()));
  }
  columns.masses.resize(about(columns.masses.size()), 1);
  throws<std::invalid_argument>([&] {
    const Shortlists part = Shortlists::checked(columns);
    const std::size_t ranks = 1 + input.below(6);
    const Shortlists merged = merge_shortlists(std::array{&part, &part}, kQueries, ranks);
    CHECK(merged.size() == kQueries);
    std::array<double, kQueries> reaches{};
    merged.reaches(static_cast<double>(ranks), reaches);
    std::array<double, 2 * kQueries> shares{};
    const Rule rule(std::vector(ranks, 1.0));
    predict_probabilities(ShortlistSource(merged, 0, kQueries, DistanceForm::plain), rule, {},
                          shares);
  });
}

void check_case(Input& input) {
  constexpr std::size_t kMaxCells = 4000;
  const auto columns = static_cast<std::size_t>(input.one_of({1, 2, 3, 4, 5, 8, 9, 17, 40, 131}));
  const std::size_t count =
      1 + input.below(input.flag() ? 70 : std::min<std::size_t>(1300, kMaxCells / columns));
  const std::size_t query_count = 1 + input.below(count * columns < 300 ? 70 : 5);
  const std::size_t k = 1 + input.below(input.flag() ? count : std::min<std::size_t>(count, 20));
  Metric metric{input.one_of({2, 2, 2, 1, std::numeric_limits<double>::infinity(), 1.5, 3, 700})};
  if (input.below(4) == 0) {
    metric.weights.resize(columns);
    for (double& weight : metric.weights) weight = input.one_of({1, 0, 0.3, 1e-30, 1e-300, 1e100});
  }
  const bool float_rows = input.flag();
  const bool float_queries = input.flag();
  Palette palette(input,
                  float_rows || float_queries ? std::numeric_limits<float>::max() : kMaxMagnitude);
  const Table rows = palette.draw_table(count, columns, float_rows);
  const Table queries = palette.draw_table(query_count, columns, float_queries);

  const std::vector<IndexOptions> engines = every_engine(metric);
  const IndexOptions& options = engines[input.below(engines.size())];
  const Context context(std::to_string(count) + " x " + std::to_string(columns) +
                        ", k = " + std::to_string(k) + ", " + describe(options));
  const DistanceTable distances = all_distances(rows, queries, metric);
  const Index index(rows.matrix(), options, {1});
  check_neighbors(index, queries, distances, k);
  check_votes(index, rows, options, queries, distances, input);
  check_foreign_lists(input);
}

}  // namespace
}  // namespace nearvote::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chose the name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  nearvote::test::Input input({bytes, size});
  nearvote::test::check_case(input);
  return 0;
}
