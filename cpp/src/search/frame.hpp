#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "nearvote/index.hpp"

namespace nearvote {

// The float32 coordinates in which the filters work: centred, scaled so that a typical point has
// size 1, and multiplied by the metric's weights. docs/exactness.md bounds what they lose.
struct Frame {
  // Coordinates are clamped here, so that no sum of squares overflows.
  static constexpr double kEdge = 0x1p50;

  static constexpr std::size_t kSampleSize = 63;

  Frame() = default;
  // `sample` holds the images of a few points, in float64.
  Frame(const Matrix& sample, const Metric& metric);

  // Gives up the centring, so that float64 coordinates are not rounded at all. There must be no
  // feature weights. The unit moves to leave the most room for small gaps beside large values.
  void make_exact();

  double place(double value, std::size_t column) const {
    return std::min(std::max((value - centers[column]) * scales[column], -kEdge), kEdge);
  }

  std::vector<double> stretches;  // weight^(1/p)
  std::vector<double> centers;
  std::vector<double> scales;  // unit * stretch
  double unit = 1;             // a power of two: frame distance over true distance
  bool is_exact = false;
};

}  // namespace nearvote
