#pragma once

// Seeded networks over any table, for the tests, the fuzzer and the harness of the learned metric.

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <vector>

#include "nearvote/learning.hpp"
#include "nearvote/quantized_embedding.hpp"
#include "samples.hpp"

namespace nearvote::test {

inline constexpr std::size_t kSampleOutputs = 16;

// Every `category_period`-th column is of the categories 0 to 5. The knots of any other are its
// first `most_knots` cells that are present.
inline Architecture sample_architecture(const StridedTable& cells, std::size_t most_knots,
                                        std::size_t category_period, std::size_t units) {
  std::vector<Feature> features;
  std::vector<double> knots;
  for (std::size_t column = 0; column < cells.columns.size(); ++column) {
    const bool is_category = (column + 1) % category_period == 0;
    std::vector<double> own;
    for (std::size_t row = 0; row < cells.rows && own.size() < most_knots; ++row) {
      if (!std::isnan(cells.columns[column][row])) own.push_back(cells.columns[column][row]);
    }
    if (is_category || own.empty()) own = {0, 1, 2, 3, 5};
    std::sort(own.begin(), own.end());
    own.erase(std::unique(own.begin(), own.end()), own.end());
    features.push_back({column, is_category, kCurvesPerSlot - column % 3, own.size()});
    knots.insert(knots.end(), own.begin(), own.end());
  }
  return {features, knots, std::array{units, kSampleOutputs}};
}

// Curves that rise from slot to slot, and small random layers.
inline Recipe sample_recipe(const Architecture& architecture, std::uint64_t seed) {
  Random random(seed);
  const std::size_t slots = architecture.slot_count();
  const std::size_t count = parameter_count(architecture);
  Recipe recipe{.start_curves = std::vector<float>(slots * kCurvesPerSlot),
                .slot_shares = std::vector<float>(slots),
                .slot_gains = std::vector<float>(slots, 0.1F),
                .parameters = std::vector<float>(count),
                .rates = std::vector<float>(count, 0.01F),
                .penalties = std::vector<float>(count, 1e-4F),
                .sparsity = 1e-4F,
                .dropout = 0.1F,
                .seed = seed};
  for (std::size_t feature = 0; feature < architecture.features().size(); ++feature) {
    const std::size_t first = architecture.first_slot(feature);
    const std::size_t end = architecture.first_slot(feature + 1);
    for (std::size_t slot = first; slot < end; ++slot) {
      recipe.start_curves[slot * kCurvesPerSlot] =
          4 * static_cast<float>(slot - first) / static_cast<float>(end - first) - 2;
    }
  }
  for (std::size_t i = 0; i < architecture.weight_count(); ++i) {
    recipe.parameters[i] = static_cast<float>(random.uniform() - 0.5) / 2;
  }
  return recipe;
}

template <class Number>
std::vector<Number> first_numbers(std::size_t count) {
  std::vector<Number> numbers(count);
  std::iota(numbers.begin(), numbers.end(), Number{0});
  return numbers;
}

// Rows of mass 1, each in a group of its own, without outcomes yet.
inline TrainingFacts plain_facts(std::size_t rows) {
  return {{},
          {},
          std::vector<float>(rows, 1),
          std::vector<float>(rows),
          first_numbers<std::int32_t>(rows)};
}

inline std::shared_ptr<const LocatedRows> locate_all(const Architecture& architecture,
                                                     const StridedTable& cells,
                                                     TrainingFacts facts) {
  return std::make_shared<LocatedRows>(architecture, cells, first_numbers<std::size_t>(cells.rows),
                                       std::move(facts), Execution{1});
}

inline std::vector<float> identity_projection() {
  std::vector<float> projection(kSampleOutputs * kSampleOutputs);
  for (std::size_t i = 0; i < kSampleOutputs; ++i) projection[i * (kSampleOutputs + 1)] = 1;
  return projection;
}

// The largest difference between two sets of coordinates, as a share of the largest coordinate.
inline double relative_gap(std::span<const float> found, std::span<const float> expected) {
  float gap = 0;
  float size = 0;
  for (std::size_t i = 0; i < found.size(); ++i) {
    gap = std::max(std::abs(found[i] - expected[i]), gap);
    size = std::max(size, std::abs(expected[i]));
  }
  return gap / size;
}

}  // namespace nearvote::test
