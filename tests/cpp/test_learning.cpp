#include <limits>
#include <stdexcept>

#include "check.hpp"
#include "learning/batches.hpp"
#include "sample_networks.hpp"

namespace nearvote::test {
namespace {

constexpr std::size_t kColumns = 6;

// Columns 2 and 5 are categories. Column 1 has a few cells at `outlier`, and column 3 a heavy tail.
std::vector<double> mixed_cells(std::size_t rows, std::uint64_t seed, double outlier = 1) {
  Random random(seed);
  std::vector<double> cells;
  for (std::size_t row = 0; row < rows; ++row) {
    cells.insert(cells.end(), {random.uniform(), row % 50 == 7 ? outlier : random.uniform(),
                               random.whole_below(9) - 1, std::exp(20 * random.uniform()),
                               1e9 + random.whole_below(30), random.whole_below(12) / 2});
    if (row % 5 == 0) cells.end()[-1 - static_cast<int>(random.below(5))] = std::nan("");
  }
  return cells;
}

TEST(a_quantized_embedding_follows_the_floats_with_the_same_bits_on_every_level) {
  for (const double outlier : {1.0, 1e150, -3e38}) {
    const std::vector<double> values = mixed_cells(1500, 1, outlier);
    const auto cells = StridedTable::of_rows(values.data(), 1500, kColumns);
    const Architecture architecture = sample_architecture(cells, 200, 3, 48);
    TrainingFacts facts = plain_facts(cells.rows);
    facts.classes.resize(cells.rows);
    Trainer trainer(locate_all(architecture, cells, facts), {sample_recipe(architecture, 2)});
    const auto weights = trainer.weights(0);
    const Embedding floats(architecture, weights, identity_projection(), kSampleOutputs);
    const QuantizedEmbedding integers(architecture, weights, identity_projection(), kSampleOutputs);
    for (const std::size_t axes : {1, 9, 16}) {
      std::vector<float> expected(cells.rows * axes);
      std::vector<float> portable(expected.size());
      std::vector<float> widest(expected.size());
      floats.embed(cells, axes, expected, {2});
      integers.embed(cells, axes, portable, {1}, SimdLevel::baseline);
      integers.embed(cells, axes, widest, {2});
      CHECK(relative_gap(portable, expected) < 0.002);
      CHECK(portable == widest);
    }
  }
}

TEST(a_quantized_embedding_refuses_what_it_cannot_hold) {
  const std::array widths{kLayerStep, kSampleOutputs};
  const auto quantize = [&](double code, float weight) {
    const Architecture architecture({{0, true, 1, 1}}, {code}, widths);
    const std::vector<float> weights(architecture.weight_count(), weight);
    return QuantizedEmbedding(architecture, weights, identity_projection(), kSampleOutputs);
  };
  for (const double code : {-1.0, 0.5, 1e9}) CHECK_THROWS(std::invalid_argument, quantize(code, 1));
  CHECK_THROWS(std::invalid_argument, quantize(0, std::numeric_limits<float>::max()));
  CHECK_THROWS(std::invalid_argument, quantize(0, std::nanf("")));
  CHECK_THROWS(std::invalid_argument, quantize(0, 1).embed({}, 1, {}, {}));
}

TEST(classes_far_apart_are_learned_and_stay_finite_however_long_they_train) {
  const std::vector<double> values = mixed_cells(256, 3);
  const auto cells = StridedTable::of_rows(values.data(), 256, kColumns);
  const Architecture architecture = sample_architecture(cells, 16, 3, 16);
  TrainingFacts facts = plain_facts(cells.rows);
  for (std::size_t row = 0; row < cells.rows; ++row)
    facts.classes.push_back(cells.columns[2][row] == 1);
  Trainer trainer(locate_all(architecture, cells, facts), {sample_recipe(architecture, 4)});
  const auto rows = first_numbers<std::uint32_t>(cells.rows);
  const std::vector<float> rates(1500, 3);
  for (const std::size_t period : {1, 7}) {
    const TrainingRound round{rows, 64, rates, 0.1F, period, period};
    const Validation validation{rows, 100};
    CHECK(trainer.train({&round, 1}, {&validation, 1}, {1}).front() < 0.01);
    CHECK(
        std::ranges::all_of(trainer.weights(0), [](float each) { return std::abs(each) < 1e4F; }));
  }
}

TEST(a_network_that_imitates_comes_near_its_targets) {
  const std::vector<double> values = mixed_cells(256, 5);
  const auto cells = StridedTable::of_rows(values.data(), 256, kColumns);
  const Architecture architecture = sample_architecture(cells, 16, 3, 16);
  TrainingFacts facts = plain_facts(cells.rows);
  for (std::size_t i = 0; i < cells.rows * kSampleOutputs; ++i) {
    facts.targets.push_back(static_cast<float>(cells.columns[0][i / kSampleOutputs]) *
                            (i % 2 ? 1.F : -2.F));
  }
  Recipe recipe = sample_recipe(architecture, 6);
  recipe.imitates = true;
  Trainer trainer(locate_all(architecture, cells, facts), {recipe});
  const auto rows = first_numbers<std::uint32_t>(cells.rows);
  const std::vector<float> rates(500, 1);
  const TrainingRound round{rows, 64, rates, 0.05F, 3};
  trainer.train({&round, 1}, {}, {1});
  std::vector<float> points(facts.targets.size());
  Embedding(architecture, trainer.weights(0), identity_projection(), kSampleOutputs)
      .embed(cells, kSampleOutputs, points, {1});
  CHECK(relative_gap(points, facts.targets) < 0.2);
}

TEST(neighborhoods_hold_each_row_once_and_near_rows_together) {
  constexpr std::size_t kBatch = 20;
  const auto rows = first_numbers<std::uint32_t>(7 * kBatch);
  std::vector<float> points(rows.size() * kLayerStep);
  for (const std::uint32_t row : rows)
    points[row * kLayerStep + 3] = static_cast<float>(row * 3 % 140);
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed,cert-msc*): tests are seeded
  std::vector<std::uint32_t> batches =
      neighborhoods_of(rows, points.data(), kLayerStep, kBatch, random);
  for (std::size_t i = 0; i < batches.size(); ++i) {
    CHECK(batches[i] * 3 % 140 / kBatch == batches[i / kBatch * kBatch] * 3 % 140 / kBatch);
  }
  std::ranges::sort(batches);
  CHECK(batches == rows);
}

}  // namespace
}  // namespace nearvote::test
