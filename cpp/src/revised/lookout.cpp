#include "revised/lookout.hpp"

#include <algorithm>
#include <cmath>

namespace nearvote {
namespace {

// This is far more than the rounding of the few operations here and in the exact formula.
constexpr double kSlack = 1 + 1e-9;

}  // namespace

bool Lookout::can_watch(const Index& index) {
  return index.points().columns() <= kMostColumns && index.metric().form != DistanceForm::cosine;
}

Lookout::Lookout(const Index& index)
    : columns_(index.points().columns()),
      is_round_(index.metric().p <= 2),
      nodes_(index.point_count()) {
  const Metric& metric = index.metric();
  for (std::size_t j = 0; j < columns_; ++j) {
    const double weight = metric.weights.empty() ? 1 : metric.weights[j];
    stretches_[j] = weight > 0 ? std::pow(weight, 1 / metric.p) : 0;
  }
  for (std::size_t i = 0; i < nodes_.size(); ++i) nodes_[i].place = place_of(index.points(), i);
  split(nodes_);
}

Lookout::Place Lookout::place_of(const Matrix& rows, std::size_t row) {
  Place place{};
  rows.visit_any([&](const auto* values) {
    for (std::size_t j = 0; j < rows.columns(); ++j)
      place[j] = static_cast<double>(values[row * rows.columns() + j]);
  });
  return place;
}

void Lookout::split(std::span<Node> nodes) const {
  if (nodes.size() <= 1) return;
  std::size_t column = 0;
  double widest = 0;
  for (std::size_t j = 0; j < columns_; ++j) {
    const auto [low, high] =
        std::ranges::minmax_element(nodes, {}, [&](const Node& node) { return node.place[j]; });
    const double width = (high->place[j] - low->place[j]) * stretches_[j];
    if (width > widest) column = j;
    widest = std::max(widest, width);
  }
  const std::size_t middle = nodes.size() / 2;
  std::ranges::nth_element(nodes, nodes.begin() + static_cast<std::ptrdiff_t>(middle), {},
                           [&](const Node& node) { return node.place[column]; });
  nodes[middle].column = column;
  split(nodes.first(middle));
  split(nodes.subspan(middle + 1));
}

double Lookout::gap(const Matrix& queries, std::size_t row, double reach) const {
  // In units of the reach, no square that matters can leave the range of a double.
  Place per_reach{};
  for (std::size_t j = 0; j < columns_; ++j) {
    per_reach[j] = stretches_[j] / (reach * kSlack);
    if (!std::isfinite(per_reach[j]) || std::isinf(reach)) return 0;
  }
  const double ratio = least_ratio(nodes_, place_of(queries, row), per_reach);
  return ratio <= 1 ? std::sqrt(ratio) * reach : HUGE_VAL;
}

// The least squared ratio of distance to reach, if that is at most 1.
double Lookout::least_ratio(std::span<const Node> nodes, const Place& query,
                            const Place& per_reach) const {
  double least = HUGE_VAL;
  while (!nodes.empty()) {
    const std::size_t middle = nodes.size() / 2;
    const Node& node = nodes[middle];
    const auto offset = [&](std::size_t j) { return (query[j] - node.place[j]) * per_reach[j]; };
    const double across = offset(node.column);
    if (across * across <= std::min(least, 1.0)) {
      double ratio = 0;
      for (std::size_t j = 0; j < columns_; ++j) {
        const double square = offset(j) * offset(j);
        ratio = is_round_ ? ratio + square : std::max(ratio, square);
      }
      const auto other_side = across < 0 ? nodes.subspan(middle + 1) : nodes.first(middle);
      least = std::min({least, ratio, least_ratio(other_side, query, per_reach)});
    }
    nodes = across < 0 ? nodes.first(middle) : nodes.subspan(middle + 1);
  }
  return least;
}

}  // namespace nearvote
