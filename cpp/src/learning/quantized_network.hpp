#pragma once

// The tables of a quantized embedding, laid out for the kernel that reads them.

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "nearvote/buffer.hpp"
#include "nearvote/embedding.hpp"

namespace nearvote {

// A float plus this has the nearest 16-bit integer in its lowest bits.
inline constexpr float kRounder = 0x1.8p23F;
// A hidden unit is the upper half of its 32-bit sum.
inline constexpr int kUnitShift = 16;
// A number's offset is from -1 to 1. That of a missing cell is this.
inline constexpr float kMissingOffset = -2;

// A segment is a feature's curves from one knot to the next.
struct alignas(32) Segment {
  std::array<float, kCurvesPerSlot> heights, slopes;  // the heights include kRounder
};

// A guide says where to start looking for an offset among the knots, and changes no result. Its
// buckets are even within `softening` of 0 and widen beyond, as the steps between floats do.
struct Guide {
  float softening = 1;
  std::int32_t least_key = 0;
  int shift = 0;
  std::vector<std::uint32_t> starts;  // per bucket, the last segment that begins in an earlier one
};

// A number is clamped to its knots' range, and then read as the offset (cell - centre) x scale.
struct NumberCurves {
  double least = 0, greatest = 0, centre = 0, scale = 0;
  std::vector<float> knots;  // kMissingOffset, the knots' offsets, and kLayerStep infinities
  std::vector<Segment> segments;
  Guide guide;
};

struct CategoryPoints {
  std::vector<std::uint16_t> slots;  // of a missing cell, of an unknown one, and then by code
  std::vector<std::array<std::int16_t, kCurvesPerSlot>> points;
};

struct QuantizedFeature {
  std::size_t column = 0, first_input = 0;
  NumberCurves curves;  // one of these two is empty
  CategoryPoints categories;
};

// Each column is scaled so that no inputs can overflow its 32-bit sum.
struct QuantizedMatrix {
  std::size_t pairs = 0, columns = 0;
  Buffer<std::int16_t> weights;  // pairs of rows x columns x 2
  std::vector<std::int32_t> biases;
  std::vector<float> steps;  // what 1 in each column's sum stands for
};

struct QuantizedNetwork {
  std::vector<QuantizedFeature> features;
  QuantizedMatrix to_units, from_inputs, from_units;

  // The distance between two rows of inputs, with room for the whole slot of the last feature.
  std::size_t input_stride() const { return 2 * to_units.pairs + kCurvesPerSlot; }
};

inline constexpr std::size_t kQuantizedBlockRows = 128;

// A block is up to kQuantizedBlockRows rows to embed, and room for their inputs and hidden units.
struct QuantizedBlock {
  const StridedTable* cells;
  std::size_t first, rows, axes;
  std::int16_t *inputs, *units;
  float* coordinates;  // rows x padded axes
  float* out;          // rows x axes
};

using EmbedBlock = void(const QuantizedNetwork&, const QuantizedBlock&);

namespace baseline {
EmbedBlock embed_block;
}
namespace avx2 {
EmbedBlock embed_block;
}
namespace avx512 {
EmbedBlock embed_block;
}

}  // namespace nearvote
