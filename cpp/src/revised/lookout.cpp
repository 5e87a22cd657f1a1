#include "revised/lookout.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/parallel.hpp"

namespace nearvote {
namespace {

using Pair [[gnu::vector_size(16)]] = double;

// This is far more than the rounding of the few operations here and in the exact formula.
constexpr double kSlack = 1 + 1e-9;

}  // namespace

bool Lookout::can_watch(const Index& index) {
  return index.points().columns() <= kMostColumns && index.metric().form != DistanceForm::cosine;
}

Lookout::Lookout(const Index& index)
    : columns_(index.points().columns()),
      form_(index.metric().form),
      is_round_(index.metric().p <= 2),
      splits_(std::bit_ceil(ceil_div(index.point_count(), kLeafPoints))),
      leaves_(splits_.size() * columns_ * kLeafPoints) {
  const Metric& metric = index.metric();
  for (std::size_t j = 0; j < columns_; ++j) {
    const double weight = metric.weights.empty() ? 1 : metric.weights[j];
    stretches_[j] = weight > 0 ? std::pow(weight, 1 / metric.p) : 0;
  }
  std::vector<Place> points(index.point_count());
  for (std::size_t i = 0; i < points.size(); ++i) points[i] = place_of(index.points(), i);
  build(1, points);
}

Lookout::Place Lookout::place_of(const Matrix& rows, std::size_t row) {
  Place place{};
  rows.visit_any([&](const auto* values) {
    for (std::size_t j = 0; j < rows.columns(); ++j)
      place[j] = static_cast<double>(values[row * rows.columns() + j]);
  });
  return place;
}

void Lookout::build(std::size_t node, std::span<Place> points) {
  if (node >= splits_.size()) {
    std::size_t next = (node - splits_.size()) * columns_ * kLeafPoints;
    for (std::size_t j = 0; j < columns_; ++j) {
      for (std::size_t i = 0; i < kLeafPoints; ++i) leaves_[next++] = points[i % points.size()][j];
    }
    return;
  }
  std::size_t column = 0;
  double widest = 0;
  for (std::size_t j = 0; j < columns_; ++j) {
    const auto [low, high] =
        std::ranges::minmax_element(points, {}, [&](const Place& point) { return point[j]; });
    const double width = ((*high)[j] - (*low)[j]) * stretches_[j];
    if (width > widest) column = j;
    widest = std::max(widest, width);
  }
  const std::size_t middle = points.size() / 2;
  std::ranges::nth_element(points, points.begin() + static_cast<std::ptrdiff_t>(middle), {},
                           [&](const Place& point) { return point[column]; });
  splits_[node] = {points[middle][column], column};
  build(2 * node, points.first(middle));
  build(2 * node + 1, points.subspan(middle));
}

double Lookout::gap(const Matrix& queries, std::size_t row, double reach) const {
  // In units of the reach, no square that matters can leave the range of a double.
  const double inverse = 1 / (reach * kSlack);
  Place per_reach{};
  for (std::size_t j = 0; j < columns_; ++j) {
    per_reach[j] = stretches_[j] * inverse;
    if (!std::isfinite(per_reach[j]) || std::isinf(reach)) return 0;
  }
  const double ratio = least_ratio(1, place_of(queries, row), per_reach);
  return ratio <= 1 ? in_form(std::sqrt(ratio) * reach, form_) : HUGE_VAL;
}

// The least squared ratio of distance to reach below a node, if that is at most 1.
double Lookout::least_ratio(std::size_t node, const Place& query, const Place& per_reach) const {
  double least = HUGE_VAL;
  while (node < splits_.size()) {
    const auto [value, column] = splits_[node];
    const double across = (query[column] - value) * per_reach[column];
    node = 2 * node + (across < 0 ? 0 : 1);
    if (across * across <= std::min(least, 1.0))
      least = std::min(least, least_ratio(node ^ 1, query, per_reach));
  }
  const double* leaf = &leaves_[(node - splits_.size()) * columns_ * kLeafPoints];
  std::array<Pair, kLeafPoints / 2> ratios{};
  for (std::size_t j = 0; j < columns_; ++j) {
#pragma GCC unroll 8
    for (Pair& ratio : ratios) {
      const Pair offset = (query[j] - Pair{leaf[0], leaf[1]}) * per_reach[j];
      const Pair square = offset * offset;
      ratio = is_round_ ? ratio + square : (ratio > square ? ratio : square);
      leaf += 2;
    }
  }
  Pair of_leaf = ratios[0];
#pragma GCC unroll 8
  for (const Pair& ratio : ratios) of_leaf = ratio < of_leaf ? ratio : of_leaf;
  return std::min(least, of_leaf[0] < of_leaf[1] ? of_leaf[0] : of_leaf[1]);
}

}  // namespace nearvote
