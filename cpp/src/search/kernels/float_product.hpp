#pragma once

// The product of two float32 matrices, for finding the axes and projecting onto them.

#include "simd.hpp"

NEARVOTE_KERNEL_BEGIN

inline constexpr std::size_t kProductRows = 6;
// Terms are added up in runs of this length, which keeps a run of the right matrix in the cache,
// and the rounding error far below that of one long sum.
inline constexpr std::size_t kProductRun = 32;

// The left matrix of a product, in any layout.
struct StridedMatrix {
  const float* values;
  std::size_t rows;
  std::size_t columns;
  std::size_t row_stride;
  std::size_t column_stride;
};

// Adds the terms from `begin` to `end` to kProductRows x kVectors of the product.
template <std::size_t kVectors>
[[gnu::noinline]] void multiply_run(const StridedMatrix& left, std::size_t first_row,
                                    std::size_t begin, std::size_t end, const float* right,
                                    std::size_t width, float* out) {
  std::array<const float*, kProductRows> rows;
  repeat<kProductRows>([&](std::size_t r) NEARVOTE_INLINE_LAMBDA {
    rows[r] = left.values + std::min(first_row + r, left.rows - 1) * left.row_stride;
  });
  const std::size_t stride = left.column_stride;
  Tile<kProductRows * kVectors> sums{};
  for (std::size_t j = begin; j < end; ++j) {
    repeat<sums.size()>([&](std::size_t i) NEARVOTE_INLINE_LAMBDA {
      sums[i] = multiply_add(splat(rows[i / kVectors][j * stride]),
                             load(right + j * width + i % kVectors * kLanes), sums[i]);
    });
  }
  repeat<sums.size()>([&](std::size_t i) NEARVOTE_INLINE_LAMBDA {
    float* place = out + i / kVectors * width + i % kVectors * kLanes;
    store(place, begin == 0 ? sums[i] : sums[i] + load(place));
  });
}

// out = left x right. Both `right` and `out` have rows of `width` values, which are whole vectors,
// and `out` has room for a multiple of kProductRows rows.
inline void multiply(const StridedMatrix& left, const float* right, std::size_t width, float* out) {
  for (std::size_t begin = 0; begin < left.columns; begin += kProductRun) {
    const std::size_t end = std::min(begin + kProductRun, left.columns);
    for (std::size_t j = 0; j < width; j += 2 * kLanes) {
      const auto run = j + kLanes < width ? multiply_run<2> : multiply_run<1>;
      for (std::size_t row = 0; row < left.rows; row += kProductRows) {
        run(left, row, begin, end, right + j, width, out + row * width + j);
      }
    }
  }
}

// So many rows of the left matrix and of the product stay in the cache together.
inline constexpr std::size_t kProductSlab = 8 * kProductRows;

// The same product on several threads.
inline Buffer<float> multiplied(const StridedMatrix& left, const float* right, std::size_t width,
                                const Execution& execution) {
  constexpr std::size_t kProductsPerValue = 64;  // as parallel_ranges counts work
  Buffer<float> out(round_up(left.rows, kProductRows) * width);
  const auto multiply_slabs = [&](std::size_t begin, std::size_t end) {
    for (std::size_t row = begin * kProductSlab; row < end * kProductSlab; row += kProductSlab) {
      StridedMatrix slab = left;
      slab.values += row * left.row_stride;
      slab.rows = std::min(kProductSlab, left.rows - row);
      multiply(slab, right, width, &out[row * width]);
    }
  };
  parallel_ranges(ceil_div(left.rows, kProductSlab),
                  kProductSlab * left.columns * width / kProductsPerValue, execution,
                  multiply_slabs);
  return out;
}

// `count` must be whole vectors.
NEARVOTE_INLINE float squared_length(const float* values, std::size_t count) {
  Floats sums{};
  for (std::size_t j = 0; j < count; j += kLanes) {
    sums = multiply_add(load(values + j), load(values + j), sums);
  }
  return fold<Fold::sum>(sums)[0];
}

NEARVOTE_KERNEL_END
