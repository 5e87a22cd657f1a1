#include "learning/learner.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "learning/network.hpp"

namespace nearvote {
namespace {

// The logarithm of a scale is kept within this, so that no weight overflows.
constexpr float kMaxLogScale = 8;
// What Adam keeps, at each step, of its running means of the gradient and of its square.
constexpr float kMomentum = 0.9F;
constexpr float kMemory = 0.99F;

// 1 for the curves that a feature has, and 0 for the rest of its slots.
Slot curve_mask(const Feature& feature) {
  Slot mask{};
  for (std::size_t curve = 0; curve < feature.curve_count; ++curve) mask[curve] = 1;
  return mask;
}

// The slots of one feature. From `first_rise` on, a slot's parameters are rises along a curve.
struct SlotRange {
  std::size_t first, first_rise, end;
};

SlotRange slots_of(const Architecture& architecture, std::size_t feature) {
  const std::size_t first = architecture.first_slot(feature);
  const std::size_t end = architecture.first_slot(feature + 1);
  return {first, architecture.features()[feature].is_category ? end : first + kFirstKnotSlot, end};
}

}  // namespace

Learner::Learner(const Examples& examples, Recipe recipe)
    : architecture_(examples.architecture),
      examples_(examples),
      recipe_(std::move(recipe)),
      vote_(examples, architecture_.output_layer().width),
      random_(recipe_.seed),
      parameters_(recipe_.parameters.begin(), recipe_.parameters.end()),
      averages_(parameters_),
      first_moments_(parameters_.size(), 0),
      second_moments_(parameters_.size(), 0),
      weights_(architecture_.weight_count(), 0),
      scales_(architecture_.features().size() + 1),
      gradient_(parameters_.size(), 0) {}

void Learner::train(const Stint& stint, Worker& worker) {
  order_.assign(stint.rows.begin(), stint.rows.end());
  const std::size_t size = std::min(stint.batch_size, order_.size());
  std::size_t next = 0;
  for (const float pace : stint.paces) {
    worker.checkpoint();
    // The rows are shuffled as they are drawn, so none comes twice before most have come once.
    if (next + size > order_.size()) next = 0;
    for (std::size_t place = next; place < next + size; ++place) {
      std::swap(order_[place], order_[place + random_() % (order_.size() - place)]);
    }
    const std::span<const std::uint32_t> batch(&order_[next], size);
    next += size;
    make_weights(parameters_.data());
    forward(batch, true);
    backward(batch, true);
    update(pace, stint.averaging);
  }
}

void Learner::judge(const Trial& trial, std::span<double> losses) {
  make_weights(averages_.data());
  forward(trial.rows, false);
  for (double& loss : losses) {
    loss = vote_.judge(trial.rows, trial.held, points_.data());
    for (float& value : points_) value /= 2;
  }
}

double Learner::differentiate(std::span<const std::uint32_t> rows, std::span<float> gradient,
                              std::span<double> saliences) {
  make_weights(averages_.data());
  forward(rows, false);
  const double loss = backward(rows, false);
  std::ranges::copy(gradient_, gradient.begin());

  // To first order, how far each row's move would change the loss if a feature's inputs were 0.
  std::ranges::fill(saliences, 0);
  const auto features = architecture_.features();
  for (std::size_t row = 0; row < rows.size(); ++row) {
    std::size_t input = row * activation_stride(architecture_);
    for (std::size_t feature = 0; feature < features.size(); ++feature) {
      const Slot changes = load_slot(&activations_[input]) * load_slot(&by_activations_[input]);
      saliences[feature] += std::abs(sum_of(changes * curve_mask(features[feature])));
      input += features[feature].curve_count;
    }
  }
  return loss;
}

std::span<const float> Learner::weights() {
  make_weights(averages_.data());
  return weights_;
}

void Learner::restore(std::span<const float> parameters) {
  std::ranges::copy(parameters, parameters_.begin());
  std::ranges::copy(parameters, averages_.begin());
}

void Learner::make_weights(const float* parameters) {
  for (std::size_t i = 0; i < scales_.size(); ++i) {
    scales_[i] = std::exp(std::clamp(parameters[weights_.size() + i], -kMaxLogScale, kMaxLogScale));
  }
  const float* start = recipe_.start_curves.data();
  const float* gains = recipe_.slot_gains.data();
  const float* shares = recipe_.slot_shares.data();
  float* weights = weights_.data();
  const auto features = architecture_.features();
  for (std::size_t number = 0; number < features.size(); ++number) {
    const auto [first, first_rise, end] = slots_of(architecture_, number);
    const Slot scale = curve_mask(features[number]) * scales_[number];
    const auto change_at = [&](std::size_t slot) {
      return load_slot(parameters + slot * kCurvesPerSlot) * gains[slot];
    };
    const auto finish = [&](std::size_t slot, Slot departure) {
      const std::size_t place = slot * kCurvesPerSlot;
      store_slot(weights + place, (load_slot(start + place) + departure) * scale);
    };
    for (std::size_t slot = first; slot < first_rise; ++slot) finish(slot, change_at(slot));
    Slot departure{};
    Slot mean{};
    for (std::size_t slot = first_rise; slot < end; ++slot) {
      departure += change_at(slot);
      mean += departure * shares[slot];
    }
    departure = -mean;
    for (std::size_t slot = first_rise; slot < end; ++slot) {
      departure += change_at(slot);
      finish(slot, departure);
    }
  }
  const std::size_t curves_end = architecture_.curve_weight_count();
  const std::size_t output_start = architecture_.output_layer().first_weight;
  std::copy(parameters + curves_end, parameters + output_start, weights + curves_end);
  const float size = scales_.back();
  for (std::size_t i = output_start; i < weights_.size(); ++i) weights[i] = parameters[i] * size;
}

void Learner::forward(std::span<const std::uint32_t> rows, bool is_training) {
  const std::size_t features = architecture_.features().size();
  const std::size_t stride = activation_stride(architecture_);
  const std::size_t width = architecture_.output_layer().width;
  positions_.resize(rows.size() * features);
  if (activations_.size() < rows.size() * stride) activations_.assign(rows.size() * stride, 0);
  points_.resize(rows.size() * width);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    std::copy_n(&examples_.positions[rows[row] * features], features, &positions_[row * features]);
  }
  read_curves(architecture_, weights_.data(), positions_.data(), rows.size(), activations_.data());
  for (const auto& layer : architecture_.hidden_layers()) {
    const Product product =
        hidden_product(architecture_, layer, weights_.data(), rows.size(), activations_.data());
    kernels_.multiply(product);
    if (is_training && recipe_.dropout > 0) {
      kernels_.drop_out(product.out, rows.size(), layer.width, stride, recipe_.dropout,
                        static_cast<std::uint32_t>(random_()));
    }
  }
  kernels_.multiply(output_product(architecture_, weights_.data(), rows.size(), activations_.data(),
                                   points_.data(), width));
}

double Learner::backward(std::span<const std::uint32_t> rows, bool is_training) {
  by_points_.resize(points_.size());
  const double loss = vote_.differentiate(rows, points_.data(), by_points_.data());
  backward_through_layers(rows.size(), is_training ? recipe_.dropout : 0);
  backward_through_curves(rows.size());
  backward_to_parameters();
  return loss;
}

void Learner::backward_through_layers(std::size_t rows, float dropout) {
  const std::size_t stride = activation_stride(architecture_);
  if (by_activations_.size() < rows * stride) by_activations_.assign(rows * stride, 0);
  // From the gradient by a layer's results, finds that by its matrix and by its inputs.
  const auto pass_back = [&](const Architecture::Layer& layer, const float* by_results,
                             std::size_t results_stride, bool adds) {
    kernels_.multiply({.rows = layer.fan_in,
                       .depth = rows,
                       .columns = layer.width,
                       .left = &activations_[layer.first_input],
                       .left_row_stride = 1,
                       .left_depth_stride = stride,
                       .right = by_results,
                       .right_stride = results_stride,
                       .out = &gradient_[layer.first_weight],
                       .out_stride = layer.width});
    transposed_.resize(layer.width * layer.fan_in);
    kernels_.transpose(&weights_[layer.first_weight], layer.fan_in, layer.width,
                       transposed_.data());
    float* by_inputs = &by_activations_[layer.first_input];
    kernels_.multiply({.rows = rows,
                       .depth = layer.width,
                       .columns = layer.fan_in,
                       .left = by_results,
                       .left_row_stride = results_stride,
                       .left_depth_stride = 1,
                       .right = transposed_.data(),
                       .right_stride = layer.fan_in,
                       .out = by_inputs,
                       .out_stride = stride,
                       .addend = adds ? by_inputs : nullptr,
                       .addend_stride = stride});
  };
  const Architecture::Layer& output = architecture_.output_layer();
  pass_back(output, by_points_.data(), output.width, false);
  const auto hidden = architecture_.hidden_layers();
  for (std::size_t number = hidden.size(); number-- > 0;) {
    const Architecture::Layer& layer = hidden[number];
    const std::size_t first_unit = layer.first_input + layer.fan_in;
    float* by_bias = &gradient_[layer.first_weight + layer.fan_in * layer.width];
    kernels_.gate(&by_activations_[first_unit], &activations_[first_unit], rows, layer.width,
                  stride, 1 / (1 - dropout), by_bias);
    pass_back(layer, &by_activations_[first_unit], stride, true);
  }
}

void Learner::backward_through_curves(std::size_t rows) {
  std::fill_n(gradient_.begin(), architecture_.curve_weight_count(), 0.0F);
  const float* positions = positions_.data();
  const auto features = architecture_.features();
  for (std::size_t row = 0; row < rows; ++row) {
    const float* by_input = &by_activations_[row * activation_stride(architecture_)];
    float* curves = gradient_.data();
    for (const Feature& feature : features) {
      const float position = *positions++;
      const auto slot = static_cast<std::int32_t>(position);
      float* low = curves + static_cast<std::size_t>(slot) * kCurvesPerSlot;
      float* high = low + kCurvesPerSlot;
      const Slot slope = load_slot(by_input);
      const Slot high_part = slope * (position - static_cast<float>(slot));
      store_slot(low, load_slot(low) + (slope - high_part));
      store_slot(high, load_slot(high) + high_part);
      by_input += feature.curve_count;
      curves += (kFirstKnotSlot + feature.knot_count) * kCurvesPerSlot;
    }
  }
}

// The reverse of make_weights().
void Learner::backward_to_parameters() {
  float* gradient = gradient_.data();
  const float* weights = weights_.data();
  const float* gains = recipe_.slot_gains.data();
  const float* shares = recipe_.slot_shares.data();
  float* by_log_scales = gradient + weights_.size();
  const auto features = architecture_.features();
  for (std::size_t number = 0; number < features.size(); ++number) {
    const auto [first, first_rise, end] = slots_of(architecture_, number);
    const Slot scale = curve_mask(features[number]) * scales_[number];
    Slot by_log_scale{};
    Slot by_shift{};
    for (std::size_t slot = first; slot < end; ++slot) {
      const Slot slope = load_slot(gradient + slot * kCurvesPerSlot);
      by_log_scale += slope * load_slot(weights + slot * kCurvesPerSlot);
      if (slot >= first_rise) by_shift += slope;
    }
    by_log_scales[number] = sum_of(by_log_scale);
    for (std::size_t slot = first; slot < first_rise; ++slot) {
      float* place = gradient + slot * kCurvesPerSlot;
      store_slot(place, load_slot(place) * scale * gains[slot]);
    }
    Slot by_rise{};
    for (std::size_t slot = end; slot-- > first_rise;) {
      float* place = gradient + slot * kCurvesPerSlot;
      by_rise += load_slot(place) - by_shift * shares[slot];
      store_slot(place, by_rise * scale * gains[slot]);
    }
  }
  Slot by_log_size{};
  const float size = scales_.back();
  for (std::size_t i = architecture_.output_layer().first_weight; i < weights_.size();
       i += kCurvesPerSlot) {
    by_log_size += load_slot(gradient + i) * load_slot(weights + i);
    store_slot(gradient + i, load_slot(gradient + i) * size);
  }
  by_log_scales[features.size()] = sum_of(by_log_size);
}

void Learner::update(float pace, float averaging) {
  for (std::size_t feature = 0; feature + 1 < scales_.size(); ++feature) {
    gradient_[weights_.size() + feature] += recipe_.sparsity * scales_[feature];
  }
  const auto steps = static_cast<float>(++steps_);
  const float correction =
      std::sqrt(1 - std::pow(kMemory, steps)) / (1 - std::pow(kMomentum, steps));
  kernels_.update({parameters_.size(), parameters_.data(), first_moments_.data(),
                   second_moments_.data(), averages_.data(), gradient_.data(), recipe_.rates.data(),
                   recipe_.penalties.data(), kMomentum, kMemory, pace, correction, averaging});
}

}  // namespace nearvote
