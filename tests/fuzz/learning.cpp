// A libFuzzer harness: on any table, training must stay finite, and the quantized network must give
// the same bits on every instruction set and in any batch.

#include <limits>

#include "check.hpp"
#include "input.hpp"
#include "sample_networks.hpp"

namespace nearvote::test {
namespace {

std::vector<double> draw_cells(Input& input, std::size_t count) {
  Random random(input.take(2));
  const double unit = input.one_of({1, 1e-320, 1e-30, 1e30, 1e149});
  const double odd = std::clamp(input.any_double(), -kMaxMagnitude, kMaxMagnitude);
  std::vector<double> cells(count);
  for (double& cell : cells) {
    const std::array choices{std::nan(""), odd, random.whole_below(8) - 1, unit * random.uniform(),
                             unit * std::exp(-200 * random.uniform())};
    cell = choices.at(random.below(choices.size()));
  }
  return cells;
}

TrainingFacts draw_facts(Input& input, std::size_t rows) {
  Random random(input.take(2));
  const std::size_t targets = input.below(3);
  const std::size_t classes = 1 + input.below(40);
  const std::size_t groups = 1 + input.below(rows);
  const std::array masses{1.0, input.one_of({1, 1e-6, 1e4}), input.one_of({1, 1e-6, 1e4})};
  const double spread = input.one_of({1, 0, 1e3});
  TrainingFacts facts;
  for (std::size_t row = 0; row < rows; ++row) {
    facts.masses.push_back(static_cast<float>(masses.at(random.below(3))));
    facts.repeat_masses.push_back(random.below(4) == 0 ? facts.masses.back() / 2 : 0);
    facts.groups.push_back(static_cast<std::int32_t>(random.below(groups)));
    if (targets == 0) facts.classes.push_back(static_cast<std::int32_t>(random.below(classes)));
    for (std::size_t i = 0; i < targets; ++i) {
      facts.targets.push_back(static_cast<float>(spread * (random.uniform() - 0.5)));
    }
  }
  return facts;
}

bool is_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

void check_embedding(const QuantizedEmbedding& embedding, const StridedTable& cells, Input& input) {
  const std::size_t axes = 1 + input.below(kSampleOutputs);
  std::vector<float> all(cells.rows * kSampleOutputs);
  embedding.embed(cells, kSampleOutputs, all, {1}, SimdLevel::baseline);
  CHECK(is_finite(all));
  const StridedTable head{1 + input.below(cells.rows), cells.columns};
  std::vector<float> some(head.rows * axes);
  embedding.embed(head, axes, some, {1});
  for (std::size_t i = 0; i < some.size(); ++i) {
    CHECK(some[i] == all[i / axes * kSampleOutputs + i % axes]);
  }
}

void check_case(Input& input) {
  const std::size_t count = 1 + input.below(200);
  const std::size_t columns = 1 + input.below(9);
  const std::vector<double> values = draw_cells(input, count * columns);
  const auto cells = StridedTable::of_rows(values.data(), count, columns);
  const std::size_t knots = 1 + input.below(100);
  const std::size_t category_period = 1 + input.below(5);
  const Architecture architecture =
      sample_architecture(cells, knots, category_period, kLayerStep * (1 + input.below(3)));
  const auto data = locate_all(architecture, cells, draw_facts(input, count));

  const auto rows = first_numbers<std::uint32_t>(count);
  const std::span<const std::uint32_t> sample = rows;
  std::vector<float> gains(architecture.slot_count());
  find_split_gains(*data, {&sample, 1}, first_numbers<std::size_t>(1), 2, gains, {1});
  CHECK(is_finite(gains));

  Trainer trainer(data, {sample_recipe(architecture, input.take(1))});
  const auto rate = static_cast<float>(input.one_of({1, 0, 30}));
  const std::vector<float> rates(input.below(24), rate);
  const TrainingRound round{rows, 1 + input.below(70), rates,
                            0.5F, 1 + input.below(4),  input.below(6)};
  const Validation validation{rows, 1 + input.below(count)};
  CHECK(std::isfinite(trainer.train({&round, 1}, {&validation, 1}, {1}).front()));
  CHECK(is_finite(trainer.weights(0)));
  check_embedding({architecture, trainer.weights(0), identity_projection(), kSampleOutputs}, cells,
                  input);
}

}  // namespace
}  // namespace nearvote::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chose the name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  nearvote::test::Input input({bytes, size});
  nearvote::test::check_case(input);
  return 0;
}
