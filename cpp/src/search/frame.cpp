#include "search/frame.hpp"

#include <cmath>

namespace nearvote {
namespace {

// Keeps unit * stretch finite for every allowed weight.
constexpr int kMaxUnitExponent = 600;

double median(std::vector<double>& values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

// Medians, because one outlier must not cost the other rows their resolution.
Frame::Frame(const Matrix& sample, const Metric& metric)
    : stretches(sample.columns(), 1.0), centers(sample.columns()) {
  for (std::size_t j = 0; j < metric.weights.size(); ++j) {
    stretches[j] = metric.weights[j] > 0 ? std::pow(metric.weights[j], 1 / metric.p) : 0;
  }
  std::vector<double> column(sample.rows());
  std::vector<double> sizes(sample.rows(), 0.0);
  for (std::size_t j = 0; j < sample.columns(); ++j) {
    for (std::size_t i = 0; i < sample.rows(); ++i) column[i] = sample.row<double>(i)[j];
    centers[j] = median(column);
    for (std::size_t i = 0; i < sample.rows(); ++i) {
      sizes[i] = std::max(sizes[i], std::abs(sample.row<double>(i)[j] - centers[j]) * stretches[j]);
    }
  }
  if (const double size = median(sizes); size > 0) {
    unit = std::ldexp(1.0, std::min(-std::ilogb(size), kMaxUnitExponent));
  }
  for (const double stretch : stretches) scales.push_back(unit * stretch);
}

void Frame::make_exact() {
  constexpr int kTypicalExponent = 30;
  double size = 1 / unit;
  for (const double center : centers) size = std::max(size, std::abs(center));
  unit = std::ldexp(1.0, std::min(kTypicalExponent - std::ilogb(size), kMaxUnitExponent));
  std::ranges::fill(centers, 0.0);
  std::ranges::fill(scales, unit);
  is_exact = true;
}

}  // namespace nearvote
