#include "nearvote/box_tree.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <utility>

#include "support/require.hpp"

namespace nearvote {
namespace {

// These two are far more than the rounding of a distance over kMaxColumns, or its underflow.
constexpr double kRoundingDown = 1 - 1e-9;
constexpr double kUnderflow = 1e-300;
// Between this and its inverse, a sum of squares is in range.
constexpr double kLeastSquarable = 1e-140;

}  // namespace

BoxTree::BoxTree(std::span<const double> corners, std::size_t columns, const Metric& metric)
    : columns_(columns),
      box_count_(corners.size() / std::max<std::size_t>(2 * columns, 1)),
      p_(metric.p) {
  require(box_count_ > 0 && corners.size() == 2 * columns * box_count_,
          "There must be at least one box, and each must have two corners.");
  require(p_ >= 1, "p must be at least 1.");
  require(metric.weights.empty() || metric.weights.size() == columns,
          "There must be one weight per column.");
  factors_.assign(columns, 1.0);
  std::ranges::transform(metric.weights, factors_.begin(),
                         [&](double weight) { return weight > 0 ? std::pow(weight, 1 / p_) : 0; });
  corners_.resize(2 * std::bit_ceil(box_count_) * 2 * columns);
  enclose(root(), corners);
}

void BoxTree::enclose(const Node& node, std::span<const double> corners) {
  const std::size_t size = 2 * columns_;
  double* own = &corners_[node.number * size];
  if (node.is_leaf()) {
    std::ranges::copy(corners.subspan(node.begin * size, size), own);
    return;
  }
  enclose(node.low(), corners);
  enclose(node.high(), corners);
  const double* low = &corners_[node.low().number * size];
  const double* high = &corners_[node.high().number * size];
  for (std::size_t j = 0; j < size; ++j) {
    own[j] = j < columns_ ? std::min(low[j], high[j]) : std::max(low[j], high[j]);
  }
}

double BoxTree::gap(const double* query, const Node& node) const {
  const double* least = &corners_[node.number * 2 * columns_];
  const double* greatest = least + columns_;
  const auto in_column = [&](std::size_t j) {
    return factors_[j] * std::abs(query[j] - std::min(std::max(query[j], least[j]), greatest[j]));
  };
  double widest = 0;
  double squares = 0;
  for (std::size_t j = 0; j < columns_; ++j) {
    const double own = in_column(j);
    widest = std::max(widest, own);
    squares += own * own;
  }
  double whole = widest;
  if (p_ == 2 && widest > kLeastSquarable && widest < 1 / kLeastSquarable) {
    whole = std::sqrt(squares);
  } else if (widest > 0 && std::isfinite(widest) && std::isfinite(p_)) {
    double powers = 0;
    for (std::size_t j = 0; j < columns_; ++j) {
      if (const double own = in_column(j); own > 0) powers += std::pow(own / widest, p_);
    }
    whole *= std::pow(powers, 1 / p_);
  }
  return std::max(0.0, whole * kRoundingDown - kUnderflow);
}

std::vector<Buffer<std::uint32_t>> BoxTree::queries_by_box(std::span<const double> queries,
                                                           std::span<const double> limits,
                                                           std::size_t first,
                                                           std::size_t count) const {
  require(limits.size() <= kMaxRows && queries.size() == limits.size() * columns_,
          "Each query must have one limit, and one value per column.");
  using Entry = std::pair<double, Node>;
  // No two nodes in the heap begin at the same box, so the order is total.
  const auto rank = [](const Entry& entry) { return std::pair(entry.first, entry.second.begin); };
  std::vector<Entry> heap;
  std::vector<Buffer<std::uint32_t>> visitors(box_count_);
  for (std::uint32_t query = 0; query < limits.size(); ++query) {
    const double limit = limits[query];
    const auto entry_of = [&](const Node& node) {
      return Entry(gap(&queries[query * columns_], node), node);
    };
    const auto offer = [&](const Entry& entry) {
      if (entry.first > limit) return;
      heap.push_back(entry);
      std::ranges::push_heap(heap, std::greater(), rank);
    };
    heap.clear();
    if (limit >= 0) heap.emplace_back(0, root());
    for (std::size_t place = 0; !heap.empty() && (place < first || place - first < count);) {
      std::ranges::pop_heap(heap, std::greater(), rank);
      Entry next = heap.back();
      heap.pop_back();
      // The nearer child most often comes next, and then need not pass through the heap.
      const auto comes_next = [&] {
        return next.first <= limit && (heap.empty() || rank(next) < rank(heap.front()));
      };
      while (!next.second.is_leaf() && comes_next()) {
        const Entry low = entry_of(next.second.low());
        const Entry high = entry_of(next.second.high());
        const bool is_low_nearer = low.first <= high.first;
        next = is_low_nearer ? low : high;
        offer(is_low_nearer ? high : low);
      }
      if (!comes_next()) {
        offer(next);
      } else if (place++ >= first) {
        visitors[next.second.begin].push_back(query);
      }
    }
  }
  return visitors;
}

}  // namespace nearvote
