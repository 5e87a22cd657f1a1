#include "learning/learner.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "learning/batches.hpp"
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

Learner::Learner(const LocatedRows& data, Recipe recipe)
    : architecture_(data.architecture),
      data_(data),
      recipe_(std::move(recipe)),
      vote_(data, architecture_.output_layer().width),
      random_(recipe_.seed),
      parameters_(recipe_.parameters.begin(), recipe_.parameters.end()),
      averages_(parameters_),
      first_moments_(parameters_.size(), 0),
      second_moments_(parameters_.size(), 0),
      weights_(architecture_.weight_count(), 0),
      scales_(architecture_.features().size() + 1),
      gradient_(parameters_.size(), 0) {}

void Learner::train(const TrainingRound& round, Worker& worker) {
  Deck deck(round.rows);
  const std::size_t size = std::min(round.batch_size, deck.size());
  const std::size_t neighborhoods = std::min(round.neighborhoods, deck.size() / size);
  std::vector<std::uint32_t> local;  // the batches that are left of the last sample
  const auto next_batch = [&]() -> std::span<const std::uint32_t> {
    if (neighborhoods <= 1) return deck.deal(size, random_);
    if (!local.empty()) local.resize(local.size() - size);
    if (local.empty()) local = find_neighborhoods(deck.deal(neighborhoods * size, random_), size);
    return std::span(local).last(size);
  };

  const std::size_t curves_end = architecture_.curve_weight_count();
  for (auto rates = round.learning_rates; !rates.empty();) {
    const std::size_t steps = std::min(round.curve_period, rates.size());
    make_curves(parameters_.data());
    for (const float rate : rates.first(steps)) {
      worker.checkpoint();
      make_layers(parameters_.data());
      const auto batch = next_batch();
      forward(batch, true);
      backward(batch, true);
      ++steps_;
      update(curves_end, weights_.size(), 1, rate, round.averaging);
    }
    update_curves(steps, rates[steps - 1], round.averaging);
    rates = rates.subspan(steps);
  }
}

std::vector<std::uint32_t> Learner::find_neighborhoods(std::span<const std::uint32_t> rows,
                                                       std::size_t batch_size) {
  std::vector<float> points;
  for (std::size_t first = 0; first < rows.size(); first += batch_size) {
    forward(rows.subspan(first, batch_size), false);
    points.insert(points.end(), points_.begin(), points_.end());
  }
  return neighborhoods_of(rows, points.data(), points.size() / rows.size(), batch_size, random_);
}

void Learner::validate(const Validation& validation, std::span<double> losses) {
  make_curves(averages_.data());
  make_layers(averages_.data());
  forward(validation.rows, false);
  for (double& loss : losses) {
    loss = vote_.validate(validation.rows, validation.scored, points_.data());
    for (float& value : points_) value /= 2;
  }
}

double Learner::differentiate(std::span<const std::uint32_t> rows, std::span<float> gradient) {
  make_curves(averages_.data());
  make_layers(averages_.data());
  forward(rows, false);
  const double loss = backward(rows, false);
  backward_to_curves(1);
  std::ranges::copy(gradient_, gradient.begin());
  return loss;
}

std::span<const float> Learner::weights() {
  make_curves(averages_.data());
  make_layers(averages_.data());
  return weights_;
}

void Learner::restore(std::span<const float> parameters) {
  std::ranges::copy(parameters, parameters_.begin());
  std::ranges::copy(parameters, averages_.begin());
}

// Also clears the sums of their gradient.
void Learner::make_curves(const float* parameters) {
  std::ranges::fill(std::span(gradient_).first(architecture_.curve_weight_count()), 0.0F);
  std::ranges::fill(std::span(gradient_).subspan(weights_.size()), 0.0F);
  for (std::size_t i = 0; i < scales_.size(); ++i) {
    scales_[i] = std::exp(parameters[weights_.size() + i]);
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
}

void Learner::make_layers(const float* parameters) {
  float* weights = weights_.data();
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
    std::copy_n(&data_.positions[rows[row] * features], features, &positions_[row * features]);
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

// Half the mean squared distance of the points from their targets. Writes its gradient.
double Learner::imitate(std::span<const std::uint32_t> rows) {
  const std::size_t width = architecture_.output_layer().width;
  const float share = 1 / static_cast<float>(rows.size());
  Slot squares{};
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const float* targets = &data_.targets[rows[row] * width];
    for (std::size_t axis = 0; axis < width; axis += kCurvesPerSlot) {
      const Slot error = load_slot(&points_[row * width + axis]) - load_slot(targets + axis);
      store_slot(&by_points_[row * width + axis], error * share);
      squares += error * error;
    }
  }
  return sum_of(squares) * share / 2;
}

double Learner::backward(std::span<const std::uint32_t> rows, bool is_training) {
  by_points_.resize(points_.size());
  const double loss = recipe_.imitates
                          ? imitate(rows)
                          : vote_.differentiate(rows, points_.data(), by_points_.data());
  backward_through_layers(rows.size(), is_training ? recipe_.dropout : 0);
  backward_through_curves(rows.size());
  backward_to_layers();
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

// The reverse of make_curves(), with the gradient multiplied by `share`.
void Learner::backward_to_curves(float share) {
  float* gradient = gradient_.data();
  const float* weights = weights_.data();
  const float* gains = recipe_.slot_gains.data();
  const float* shares = recipe_.slot_shares.data();
  float* by_log_scales = gradient + weights_.size();
  const auto features = architecture_.features();
  for (std::size_t number = 0; number < features.size(); ++number) {
    const auto [first, first_rise, end] = slots_of(architecture_, number);
    const Slot scale = curve_mask(features[number]) * scales_[number] * share;
    Slot by_log_scale{};
    Slot by_shift{};
    for (std::size_t slot = first; slot < end; ++slot) {
      const Slot slope = load_slot(gradient + slot * kCurvesPerSlot);
      by_log_scale += slope * load_slot(weights + slot * kCurvesPerSlot);
      if (slot >= first_rise) by_shift += slope;
    }
    by_log_scales[number] = sum_of(by_log_scale) * share;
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
  by_log_scales[features.size()] *= share;
}

// The reverse of make_layers().
void Learner::backward_to_layers() {
  float* gradient = gradient_.data();
  const float* weights = weights_.data();
  Slot by_log_size{};
  const float size = scales_.back();
  for (std::size_t i = architecture_.output_layer().first_weight; i < weights_.size();
       i += kCurvesPerSlot) {
    by_log_size += load_slot(gradient + i) * load_slot(weights + i);
    store_slot(gradient + i, load_slot(gradient + i) * size);
  }
  gradient[weights_.size() + scales_.size() - 1] += sum_of(by_log_size);
}

void Learner::update_curves(std::size_t steps, float learning_rate, float averaging) {
  backward_to_curves(1 / static_cast<float>(steps));
  for (std::size_t feature = 0; feature + 1 < scales_.size(); ++feature) {
    gradient_[weights_.size() + feature] += recipe_.sparsity * scales_[feature];
  }
  update(0, architecture_.curve_weight_count(), steps, learning_rate, averaging);
  update(weights_.size(), parameters_.size(), steps, learning_rate, averaging);
  for (float& log_scale : std::span(parameters_).subspan(weights_.size())) {
    log_scale = std::clamp(log_scale, -kMaxLogScale, kMaxLogScale);
  }
}

// One move of Adam that stands for several steps. Their mean gradient has less noise, which allows
// a move that is longer by the root of their number.
void Learner::update(std::size_t first, std::size_t end, std::size_t steps, float learning_rate,
                     float averaging) {
  const auto count = static_cast<float>(steps);
  const auto so_far = static_cast<float>(steps_);
  kernels_.update(
      {.count = end - first,
       .parameters = &parameters_[first],
       .first_moments = &first_moments_[first],
       .second_moments = &second_moments_[first],
       .averages = &averages_[first],
       .gradient = &gradient_[first],
       .rates = &recipe_.rates[first],
       .penalties = &recipe_.penalties[first],
       .momentum = std::pow(kMomentum, count),
       .memory = std::pow(kMemory, count),
       .learning_rate = learning_rate * std::sqrt(count),
       .correction = std::sqrt(1 - std::pow(kMemory, so_far)) / (1 - std::pow(kMomentum, so_far)),
       .averaging = 1 - std::pow(1 - averaging, count)});
}

}  // namespace nearvote
