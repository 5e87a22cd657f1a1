#include "samples.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace nearvote::test {
namespace {

// `group` is the same for all the cells of a row.
double draw_cell(Shape shape, std::size_t group, std::size_t column, Random& random) {
  switch (shape) {
    case Shape::continuous:
      return random.uniform() - random.uniform();
    case Shape::lattice:
      return random.whole_below(4);
    case Shape::piles:
      return Random(1000 * group + column).uniform();
    case Shape::far_clusters:
      return 1e5 * static_cast<double>(group % 3) + (column == 0 ? 1.8e9 : 0) + random.uniform();
    case Shape::mixed_scales:
      return std::ldexp(random.uniform() - 0.5, static_cast<int>(random.below(60)) - 30);
  }
  return 0;
}

}  // namespace

std::uint64_t Random::bits() {
  std::uint64_t mixed = state_ += 0x9E3779B97F4A7C15;
  mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9;
  mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB;
  return mixed ^ mixed >> 31;
}

Table::Table(std::vector<double> values, std::size_t columns, bool as_float)
    : values_(std::move(values)), columns_(columns) {
  if (!as_float) return;
  floats_.assign(values_.begin(), values_.end());
  values_.assign(floats_.begin(), floats_.end());
}

Matrix Table::matrix() const {
  if (floats_.empty()) return {values_.data(), rows(), columns_};
  return {floats_.data(), rows(), columns_};
}

Sample make_sample(Shape shape, std::size_t rows, std::size_t columns, std::size_t queries,
                   bool as_float) {
  Random random(1000 * rows + columns);
  const auto draw = [&](std::size_t count) {
    std::vector<double> values;
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t group = random.below(9);
      for (std::size_t j = 0; j < columns; ++j)
        values.push_back(draw_cell(shape, group, j, random));
    }
    return values;
  };
  const std::vector<double> row_values = draw(rows);
  std::vector<double> query_values = draw(queries);
  std::copy_n(row_values.begin(), columns, query_values.begin());
  return {{row_values, columns, as_float},
          {query_values, columns, as_float},
          "shape " + std::to_string(static_cast<int>(shape)) + ", " + std::to_string(rows) + " x " +
              std::to_string(columns) + (as_float ? " floats" : " doubles")};
}

std::vector<IndexOptions> every_engine(const Metric& metric) {
  std::vector<IndexOptions> engines;
  for (const auto level : {SimdLevel::baseline, SimdLevel::avx2, SimdLevel::avx512}) {
    if (level > best_simd_level()) break;
    for (const auto algorithm : {Algorithm::kd_tree, Algorithm::brute}) {
      engines.push_back({.metric = metric, .algorithm = algorithm, .simd = level});
    }
  }
  return engines;
}

std::string describe(const IndexOptions& options) {
  constexpr std::array kAlgorithms{"automatic", "kd_tree", "brute"};
  return std::string(name_of(options.simd.value_or(best_simd_level()))) + " " +
         kAlgorithms.at(static_cast<std::size_t>(options.algorithm)) +
         ", p = " + std::to_string(options.metric.p) +
         (options.metric.weights.empty() ? "" : ", weighted");
}

}  // namespace nearvote::test
