#pragma once

// The learned map from a table's cells to coordinates. docs/learning.md describes the whole.
// Everything here gives the same bits on every CPU, for any batch and thread count.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "nearvote/execution.hpp"
#include "nearvote/strided_table.hpp"

namespace nearvote {

// A slot holds this many values, one for each of its feature's curves.
inline constexpr std::size_t kCurvesPerSlot = 4;
// Each feature has a slot for a missing cell, one for an unknown category, and then one per knot.
inline constexpr std::size_t kMissingSlot = 0;
inline constexpr std::size_t kUnknownSlot = 1;
inline constexpr std::size_t kFirstKnotSlot = 2;
inline constexpr std::size_t kMaxKnots = std::size_t{1} << 20;
// The width of every layer is a multiple of this, the lane count of the widest vector.
inline constexpr std::size_t kLayerStep = 16;

// A feature is one column of the table as the networks read it. Its knots are values in ascending
// order: a number falls between two of them, and a category equals one or is unknown.
struct Feature {
  std::size_t column = 0;
  bool is_category = false;
  std::size_t curve_count = 1;  // how many of the network's inputs it supplies
  std::size_t knot_count = 1;
};

// An architecture is what the networks of one metric share: the features and the layers' widths.
//
// A network looks up its inputs on the features' curves, passes them through hidden layers with
// ReLU, and maps the inputs and all hidden units together linearly to its outputs. Its weights are
// one array: the curves' values slot by slot; for each hidden layer a row-major matrix whose last
// row is the bias; and the matrix of the output layer.
class Architecture {
 public:
  // A layer reads `fan_in` activations from `first_input` on. Its matrix starts at `first_weight`.
  struct Layer {
    std::size_t first_input, fan_in, width, first_weight;
  };

  // `widths` are those of the hidden layers and then of the output. Throws std::invalid_argument
  // unless the parts agree.
  Architecture(std::vector<Feature> features, std::vector<double> knots,
               std::span<const std::size_t> widths);

  std::span<const Feature> features() const { return features_; }
  std::span<const double> knots(std::size_t feature) const {
    return {&knots_[first_slots_[feature] - kFirstKnotSlot * feature],
            features_[feature].knot_count};
  }
  std::size_t first_slot(std::size_t feature) const { return first_slots_[feature]; }
  std::size_t slot_count() const { return first_slots_.back(); }
  // The length of the curves' part of the weights, padding included.
  std::size_t curve_weight_count() const { return layers_.front().first_weight; }
  std::span<const Layer> hidden_layers() const { return {layers_.data(), layers_.size() - 1}; }
  const Layer& output_layer() const { return layers_.back(); }
  // The inputs, padded, and then the hidden units.
  std::size_t activation_count() const { return output_layer().fan_in; }
  std::size_t input_count() const { return input_count_; }
  std::size_t weight_count() const { return weight_count_; }

  // Writes each feature's position for one row: its slot, counted within the feature, plus the
  // share of the way to the next knot. The table must have passed require_columns().
  void locate(const StridedTable& cells, std::size_t row, float* positions) const;
  void require_columns(const StridedTable& cells) const;

 private:
  std::vector<Feature> features_;
  std::vector<double> knots_;
  std::vector<std::size_t> first_slots_;
  std::vector<Layer> layers_;
  std::size_t input_count_ = 0;
  std::size_t weight_count_ = 0;
};

// An embedding is some networks side by side, and a projection of all their outputs.
class Embedding {
 public:
  // `weights` has one network after another. `projection` has a row of `dimensions` values for each
  // output of each network. Throws std::invalid_argument unless the sizes agree.
  Embedding(Architecture architecture, std::span<const float> weights,
            std::span<const float> projection, std::size_t dimensions);

  std::size_t dimensions() const { return dimensions_; }

  // Writes the first `axes` coordinates of each row. NaN is a missing cell.
  void embed(const StridedTable& cells, std::size_t axes, std::span<float> out,
             const Execution& execution) const;

 private:
  Architecture architecture_;
  std::vector<float> weights_;
  std::vector<float> projection_;  // with its rows padded to a multiple of kLayerStep
  std::size_t dimensions_;
};

}  // namespace nearvote
