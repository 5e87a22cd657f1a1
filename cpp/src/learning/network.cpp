#include "learning/network.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "nearvote/matrix.hpp"
#include "nearvote/simd_level.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

constexpr std::size_t kMaxLayers = 8;
constexpr std::size_t kMaxLayerWidth = 4096;

float position_of(double value, std::span<const double> knots, bool is_category) {
  if (std::isnan(value)) return kMissingSlot;
  // A bisection without branches, for the last knot at or below the value, or else the first.
  std::size_t below = 0;
  for (std::size_t count = knots.size(); count > 1; count -= count / 2) {
    const std::size_t middle = below + count / 2;
    below = knots[middle] <= value ? middle : below;
  }
  const auto slot = static_cast<float>(static_cast<std::int32_t>(kFirstKnotSlot + below));
  if (is_category) return knots[below] == value ? slot : kUnknownSlot;
  if (below + 1 == knots.size()) return slot;
  const double share = (value - knots[below]) / (knots[below + 1] - knots[below]);
  return slot + static_cast<float>(std::max(0.0, share));
}

}  // namespace

const LearningKernels& learning_kernels() {
#ifdef NEARVOTE_X86_KERNELS
  const SimdLevel level = best_simd_level();
  if (level == SimdLevel::avx512) return avx512::learning_kernels();
  if (level == SimdLevel::avx2) return avx2::learning_kernels();
#endif
  return baseline::learning_kernels();
}

Architecture::Architecture(std::vector<Feature> features, std::vector<double> knots,
                           std::span<const std::size_t> widths)
    : features_(std::move(features)), knots_(std::move(knots)), first_slots_{0} {
  require(!features_.empty(), "A learned metric needs a feature.");
  for (const Feature& feature : features_) {
    require(feature.curve_count >= 1 && feature.curve_count <= kCurvesPerSlot,
            "A feature has from 1 to 4 curves.");
    require(feature.knot_count >= 1 && feature.knot_count <= kMaxKnots,
            "A feature has too few or too many knots.");
    first_slots_.push_back(first_slots_.back() + kFirstKnotSlot + feature.knot_count);
    input_count_ += feature.curve_count;
  }
  require(slot_count() == knots_.size() + kFirstKnotSlot * features_.size(),
          "The knots do not match the features.");
  require(std::ranges::all_of(knots_, [](double knot) { return std::abs(knot) <= kMaxMagnitude; }),
          "A knot is not finite, or too large.");
  for (std::size_t feature = 0; feature < features_.size(); ++feature) {
    const auto own = this->knots(feature);
    require(std::ranges::adjacent_find(own, std::greater_equal()) == own.end(),
            "A feature's knots must ascend.");
  }

  require(!widths.empty() && widths.size() <= kMaxLayers, "Too few or too many layers.");
  input_count_ = padded_width(input_count_);
  // A position on the last knot still reads the next slot, with a weight of 0.
  weight_count_ = padded_width((slot_count() + 1) * kCurvesPerSlot);
  std::size_t first_input = 0;
  std::size_t fan_in = input_count_;
  for (const std::size_t width : widths) {
    require(width > 0 && width <= kMaxLayerWidth && width % kLayerStep == 0,
            "A layer's width must be a multiple of 16, up to 4096.");
    if (layers_.size() + 1 == widths.size()) {
      layers_.push_back({0, first_input + fan_in, width, weight_count_});
      weight_count_ += (first_input + fan_in) * width;
    } else {
      layers_.push_back({first_input, fan_in, width, weight_count_});
      weight_count_ += (fan_in + 1) * width;
      first_input += std::exchange(fan_in, width);
    }
  }
}

void require_column(const StridedTable& cells, std::size_t column) {
  require(column < cells.columns.size(), "The table lacks a feature's column.");
}

void require_projection(std::size_t outputs, std::span<const float> projection,
                        std::size_t dimensions) {
  require(dimensions > 0 && dimensions <= outputs && projection.size() == outputs * dimensions,
          "The projection does not match the networks.");
}

void require_axes(const StridedTable& cells, std::size_t axes, std::size_t dimensions,
                  std::span<const float> out) {
  require(axes > 0 && axes <= dimensions, "The embedding has no such axes.");
  require(out.size() == cells.rows * axes, "The output has the wrong size.");
}

void Architecture::require_columns(const StridedTable& cells) const {
  for (const Feature& feature : features_) require_column(cells, feature.column);
}

void Architecture::locate(const StridedTable& cells, std::size_t row, float* positions) const {
  for (std::size_t number = 0; number < features_.size(); ++number) {
    const Feature& feature = features_[number];
    positions[number] =
        position_of(cells.columns[feature.column][row], knots(number), feature.is_category);
  }
}

void read_curves(const Architecture& architecture, const float* weights, const float* positions,
                 std::size_t rows, float* activations) {
  const auto features = architecture.features();
  const std::size_t stride = activation_stride(architecture);
  for (std::size_t row = 0; row < rows; ++row) {
    float* input = activations + row * stride;
    const float* curves = weights;
    for (const Feature& feature : features) {
      const float position = *positions++;
      const auto slot = static_cast<std::int32_t>(position);
      const float* values = curves + static_cast<std::size_t>(slot) * kCurvesPerSlot;
      const Slot low = load_slot(values);
      const Slot high = load_slot(values + kCurvesPerSlot);
      store_slot(input, low + (high - low) * (position - static_cast<float>(slot)));
      input += feature.curve_count;
      curves += (kFirstKnotSlot + feature.knot_count) * kCurvesPerSlot;
    }
  }
}

Product hidden_product(const Architecture& architecture, const Architecture::Layer& layer,
                       const float* weights, std::size_t rows, float* activations) {
  const std::size_t stride = activation_stride(architecture);
  const float* matrix = weights + layer.first_weight;
  return {.rows = rows,
          .depth = layer.fan_in,
          .columns = layer.width,
          .left = activations + layer.first_input,
          .left_row_stride = stride,
          .left_depth_stride = 1,
          .right = matrix,
          .right_stride = layer.width,
          .out = activations + layer.first_input + layer.fan_in,
          .out_stride = stride,
          .addend = matrix + layer.fan_in * layer.width,
          .rectifies = true};
}

Product output_product(const Architecture& architecture, const float* weights, std::size_t rows,
                       const float* activations, float* out, std::size_t out_stride) {
  const Architecture::Layer& layer = architecture.output_layer();
  return {.rows = rows,
          .depth = layer.fan_in,
          .columns = layer.width,
          .left = activations,
          .left_row_stride = activation_stride(architecture),
          .left_depth_stride = 1,
          .right = weights + layer.first_weight,
          .right_stride = layer.width,
          .out = out,
          .out_stride = out_stride};
}

}  // namespace nearvote
