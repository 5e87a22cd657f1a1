#pragma once

// The forward pass of one network, which training and the finished embedding share.

#include <cstring>

#include "learning/kernels.hpp"
#include "nearvote/embedding.hpp"

namespace nearvote {

// The values of one slot.
using Slot [[gnu::vector_size(4 * kCurvesPerSlot)]] = float;

inline Slot load_slot(const float* source) {
  Slot slot;
  std::memcpy(&slot, source, sizeof slot);
  return slot;
}

inline void store_slot(float* target, Slot slot) { std::memcpy(target, &slot, sizeof slot); }

inline float sum_of(Slot slot) { return (slot[0] + slot[1]) + (slot[2] + slot[3]); }

// `width` is a multiple of kCurvesPerSlot.
inline float dot(const float* first, const float* second, std::size_t width) {
  Slot sums{};
  for (std::size_t i = 0; i < width; i += kCurvesPerSlot) {
    sums += load_slot(first + i) * load_slot(second + i);
  }
  return sum_of(sums);
}

constexpr std::size_t padded_width(std::size_t count) {
  return (count + kLayerStep - 1) / kLayerStep * kLayerStep;
}

// The distance between two rows of activations. A whole slot is written for each feature, and the
// next feature overwrites what it does not use, so a row needs room past its last input.
inline std::size_t activation_stride(const Architecture& architecture) {
  return architecture.activation_count() + kLayerStep;
}

// The checks that both kinds of embedding make. They throw std::invalid_argument.
void require_column(const StridedTable& cells, std::size_t column);
void require_projection(std::size_t outputs, std::span<const float> projection,
                        std::size_t dimensions);
void require_axes(const StridedTable& cells, std::size_t axes, std::size_t dimensions,
                  std::span<const float> out);

// Writes the inputs of `rows` rows. Their padding must be zero already.
void read_curves(const Architecture& architecture, const float* weights, const float* positions,
                 std::size_t rows, float* activations);

// The product that fills a hidden layer's part of the activations.
Product hidden_product(const Architecture& architecture, const Architecture::Layer& layer,
                       const float* weights, std::size_t rows, float* activations);

Product output_product(const Architecture& architecture, const float* weights, std::size_t rows,
                       const float* activations, float* out, std::size_t out_stride);

}  // namespace nearvote
