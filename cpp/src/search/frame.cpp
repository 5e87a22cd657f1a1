#include "search/frame.hpp"

#include <cmath>

namespace nearvote {
namespace {

constexpr std::size_t kSampleSize = 63;
// Keeps unit * stretch finite for every allowed weight.
constexpr int kMaxUnitExponent = 600;

double median(std::vector<double>& values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

// Medians, because one outlier must not cost the other rows their resolution.
Frame::Frame(const Matrix& rows, std::span<const std::uint32_t> distinct, const Metric& metric)
    : stretches(rows.columns(), 1.0), centers(rows.columns()) {
  for (std::size_t j = 0; j < metric.weights.size(); ++j) {
    stretches[j] = metric.weights[j] > 0 ? std::pow(metric.weights[j], 1 / metric.p) : 0;
  }
  const std::size_t sample_size = std::min(kSampleSize, distinct.size());
  std::vector<double> column(sample_size);
  std::vector<double> sizes(sample_size, 0.0);
  rows.visit([&](const auto* values) {
    for (std::size_t j = 0; j < rows.columns(); ++j) {
      const auto sampled = [&](std::size_t i) -> double {
        return values[distinct[i * distinct.size() / sample_size] * rows.columns() + j];
      };
      for (std::size_t i = 0; i < sample_size; ++i) column[i] = sampled(i);
      centers[j] = median(column);
      for (std::size_t i = 0; i < sample_size; ++i) {
        sizes[i] = std::max(sizes[i], std::abs(sampled(i) - centers[j]) * stretches[j]);
      }
    }
  });
  if (const double size = median(sizes); size > 0) {
    unit = std::ldexp(1.0, std::min(-std::ilogb(size), kMaxUnitExponent));
  }
  for (const double stretch : stretches) scales.push_back(unit * stretch);
}

bool Frame::blurs(const Matrix& points) const {
  constexpr std::size_t kRuns = 128;
  constexpr std::size_t kRunLength = 16;
  // The margin is 5 * 2^-24 of a point's size, and the points within reach grow as the dimension's
  // power of it. In a run narrower than this, they would be about a sixth more than needed.
  const double least_spread_per_size =
      0x1p-19 * static_cast<double>(std::min<std::size_t>(points.columns(), 32));
  const std::size_t available = points.rows() / kRunLength;
  const std::size_t runs = std::min(kRuns, available);
  return points.visit([&](const auto* values) {
    for (std::size_t run = 0; run < runs; ++run) {
      const auto* first = values + run * available / runs * kRunLength * points.columns();
      double size = 0;
      double squared_spread = 0;
      for (std::size_t j = 0; j < points.columns(); ++j) {
        const double origin = place(first[j], j);
        const double other = place(first[(kRunLength - 1) * points.columns() + j], j);
        const double middle = place(first[kRunLength / 2 * points.columns() + j], j);
        size += std::abs(origin);
        const double gap = std::max(std::abs(other - origin), std::abs(middle - origin));
        squared_spread += gap * gap;
      }
      if (size <= kEdge / 4 && std::sqrt(squared_spread) < least_spread_per_size * size)
        return true;
    }
    return false;
  });
}

}  // namespace nearvote
