#pragma once

#include <optional>
#include <vector>

#include "nearvote/index.hpp"
#include "search/axes.hpp"
#include "search/frame.hpp"
#include "search/partition.hpp"
#include "support/made_on_demand.hpp"

namespace nearvote {

struct Kernels;

// The plain distance beyond which none is reported as `radius` or less.
inline double plain_radius(double radius, DistanceForm form) {
  constexpr double kRoundingUp = 1 + 0x1p-40;
  constexpr double kSquareUnderflows = 0x1p-500;
  if (form == DistanceForm::plain) return radius;
  if (form == DistanceForm::squared) return std::sqrt(radius) * kRoundingUp + kSquareUnderflows;
  if (form == DistanceForm::cosine) return std::sqrt(2 * radius) * kRoundingUp + kSquareUnderflows;
  return radius < std::numbers::pi ? 2 * std::sin(radius / 2) * kRoundingUp + kSquareUnderflows
                                   : HUGE_VAL;
}

// A point set is the distinct rows in leaf order, with all that the tree and the scan share.
//
// A row's "image" is what the metric measures: the row itself or, under cosine distance, the row
// scaled to length 1. The filters see an image in the frame, and along the axes if there are any.
struct PointSet {
  // Puts `order`, a list of the distinct rows, into the order of the points.
  PointSet(const Matrix& rows, std::span<std::uint32_t> order, const IndexOptions& options,
           const Kernels& kernels, const Execution& execution);

  bool is_cosine() const { return metric.form == DistanceForm::cosine; }
  // Whether the partition splits what Kernels::project gives, and not the rows themselves.
  bool is_projected() const { return axes || is_cosine(); }
  // How many coordinates the filters see.
  std::size_t width() const { return axes ? axes->width() : points.columns(); }
  bool has_zero_point() const { return placed_count < points.rows(); }
  std::size_t memory_bytes() const;

  Metric metric;
  Frame frame;
  std::optional<Axes> axes;
  Partition partition;
  Buffer<std::byte> storage;  // ends in padding, so that a vector can be read at any value
  Matrix points;
  // The points that the filters hold. Under cosine distance a row of zeros has no place among them,
  // being equally far from everything, and is the one point after these.
  std::size_t placed_count = 0;
  bool outgrows_float32 = false;
  Buffer<float> inverse_lengths;  // by point, under cosine distance; NaN if out of float32's range
  MadeOnDemand<std::vector<Buffer<double>>> exact_boxes;  // see kernels/exact_boxes.hpp

  // These two serve only to build the engines, where is_projected().
  Buffer<float> projected_rows;
  std::span<const std::uint32_t> row_of_point;
};

}  // namespace nearvote
