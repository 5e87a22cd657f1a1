#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "nearvote/embedding.hpp"
#include "nearvote/simd_level.hpp"

namespace nearvote {

// A category's code must be a whole number from 0 to below this, so that a table can look it up.
inline constexpr std::size_t kMaxCategoryCodes = std::size_t{1} << 24;

struct QuantizedNetwork;

// A quantized embedding is one network with one hidden layer, rounded to 16-bit integers. It agrees
// with the Embedding of the same weights to about three digits, and is several times as fast. Its
// bits too are the same on every CPU, so the rounding is part of the model file's format.
class QuantizedEmbedding {
 public:
  // The arguments are those of Embedding.
  QuantizedEmbedding(const Architecture& architecture, std::span<const float> weights,
                     std::span<const float> projection, std::size_t dimensions);

  std::size_t dimensions() const { return dimensions_; }

  // Writes the first `axes` coordinates of each row. NaN is a missing cell.
  void embed(const StridedTable& cells, std::size_t axes, std::span<float> out,
             const Execution& execution, SimdLevel widest = SimdLevel::avx512) const;

 private:
  std::shared_ptr<const QuantizedNetwork> network_;
  std::size_t dimensions_;
};

}  // namespace nearvote
