#include "networks.hpp"

#include "sample_networks.hpp"
#include "timing.hpp"

namespace nearvote::bench {
namespace {

constexpr std::size_t kKnots = 256, kUnits = 96, kAxes = 8;
constexpr std::size_t kSteps = 32, kBatchRows = 256, kCurvePeriod = 4, kNeighborhoods = 8;

StridedTable strided(const test::Table& table) {
  const Matrix matrix = table.matrix();
  return matrix.visit([&](const auto* cells) {
    return StridedTable::of_rows(cells, matrix.rows(), matrix.columns());
  });
}

test::Table table_of(const std::vector<float>& coordinates) {
  return {{coordinates.begin(), coordinates.end()}, kAxes, true};
}

}  // namespace

NetworkRun run_networks(const Problem& problem, SimdLevel level, std::size_t threads) {
  const StridedTable cells = strided(problem.rows);
  const StridedTable queries = strided(problem.queries);
  const Architecture architecture = test::sample_architecture(cells, kKnots, SIZE_MAX, kUnits);
  TrainingFacts facts = test::plain_facts(cells.rows);
  facts.classes = problem.labels;
  Trainer trainer(test::locate_all(architecture, cells, facts),
                  {test::sample_recipe(architecture, 0)});
  const auto rows = test::first_numbers<std::uint32_t>(cells.rows);
  const std::vector<float> rates(kSteps, 1);
  const TrainingRound round{rows, kBatchRows, rates, 1, kCurvePeriod, kNeighborhoods};
  const double step = best_seconds(kSteps, [&] { trainer.train({&round, 1}, {}, {1}); });

  const std::vector<float> projection = test::identity_projection();
  const QuantizedEmbedding integers(architecture, trainer.weights(0), projection,
                                    test::kSampleOutputs);
  std::vector<float> found(queries.rows * kAxes);
  const double embedding =
      best_seconds(queries.rows, [&] { integers.embed(queries, kAxes, found, {threads}, level); });
  std::vector<float> expected(found.size());
  Embedding(architecture, trainer.weights(0), projection, test::kSampleOutputs)
      .embed(queries, kAxes, expected, {threads});

  std::vector<float> points(cells.rows * kAxes);
  integers.embed(cells, kAxes, points, {threads}, level);
  return {{problem.labels, table_of(points), table_of(found)},
          embedding,
          step,
          test::relative_gap(found, expected) < 0.01};
}

}  // namespace nearvote::bench
