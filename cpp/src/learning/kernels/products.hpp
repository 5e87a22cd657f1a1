#pragma once

// Products of small matrices, in tiles that live in registers. Each result is summed in the order
// of the depth, whatever the tile and the vector width.

#include "learning/kernels.hpp"
#include "search/kernels/simd.hpp"

NEARVOTE_KERNEL_BEGIN

template <bool kFuses, std::size_t kRows, std::size_t kVectors>
NEARVOTE_INLINE void multiply_tile(const Product& product, std::size_t row, std::size_t column) {
  std::array<Tile<kVectors>, kRows> sums;
  NEARVOTE_UNROLL
  for (std::size_t r = 0; r < kRows; ++r) {
    NEARVOTE_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v) {
      const std::size_t place = (row + r) * product.addend_stride + column + v * kLanes;
      sums[r][v] = product.addend ? load(product.addend + place) : Floats{};
    }
  }
  const float* left = product.left + row * product.left_row_stride;
  const float* right = product.right + column;
  for (std::size_t step = 0; step < product.depth; ++step) {
    Tile<kVectors> rights;
    NEARVOTE_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v) {
      rights[v] = load(right + step * product.right_stride + v * kLanes);
    }
    NEARVOTE_UNROLL
    for (std::size_t r = 0; r < kRows; ++r) {
      const Floats factor =
          splat(left[r * product.left_row_stride + step * product.left_depth_stride]);
      NEARVOTE_UNROLL
      for (std::size_t v = 0; v < kVectors; ++v) {
        sums[r][v] =
            kFuses ? multiply_add(factor, rights[v], sums[r][v]) : factor * rights[v] + sums[r][v];
      }
    }
  }
  const Floats least = splat(product.rectifies ? 0 : -kInfinity);
  float* out = product.out + row * product.out_stride + column;
  const std::size_t out_stride = product.out_stride;
  NEARVOTE_UNROLL
  for (std::size_t r = 0; r < kRows; ++r) {
    NEARVOTE_UNROLL
    for (std::size_t v = 0; v < kVectors; ++v) {
      store(out + r * out_stride + v * kLanes, max(sums[r][v], least));
    }
  }
}

// Takes strips of kVectors vectors from `column` on while they fit, and then narrower ones. The
// product is a copy, so that no store can alias its sizes.
template <bool kFuses, std::size_t kVectors>
void multiply_strips(const Product product, std::size_t column) {
  constexpr std::size_t kSumRegisters = kLanes == 16 ? 16 : kFuses && kLanes == 8 ? 12 : 8;
  constexpr std::size_t kRows = std::min<std::size_t>(8, kSumRegisters / kVectors);
  for (; column + kVectors * kLanes <= product.columns; column += kVectors * kLanes) {
    std::size_t row = 0;
    for (; row + kRows <= product.rows; row += kRows) {
      multiply_tile<kFuses, kRows, kVectors>(product, row, column);
    }
    for (; row + 4 <= product.rows; row += 4)
      multiply_tile<kFuses, 4, kVectors>(product, row, column);
    for (; row < product.rows; ++row) multiply_tile<kFuses, 1, kVectors>(product, row, column);
  }
  if constexpr (kVectors > 1 && kLanes == 16)
    multiply_strips<kFuses, kVectors / 2>(product, column);
}

template <bool kFuses>
void multiply(const Product& product) {
  multiply_strips<kFuses, kLanes == 16 ? 4 : 2>(product, 0);
}

// The lanes of the lower (0) or upper (1) halves of two vectors, taken in turns.
template <std::size_t kHalf, std::size_t... kLane>
NEARVOTE_INLINE Floats interleave(Floats a, Floats b, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (kHalf * kLanes / 2 + kLane / 2 + kLane % 2 * kLanes)...);
}

// Interleaving the two halves of a square tile log2(kLanes) times transposes it.
inline void transpose(const float* matrix, std::size_t rows, std::size_t columns, float* out) {
  constexpr auto kAllLanes = std::make_index_sequence<kLanes>();
  for (std::size_t row = 0; row < rows; row += kLanes) {
    for (std::size_t column = 0; column < columns; column += kLanes) {
      Tile<kLanes> tile;
      NEARVOTE_UNROLL
      for (std::size_t i = 0; i < kLanes; ++i)
        tile[i] = load(matrix + (row + i) * columns + column);
      NEARVOTE_UNROLL
      for (std::size_t round = 1; round < kLanes; round *= 2) {
        const Tile<kLanes> before = tile;
        NEARVOTE_UNROLL
        for (std::size_t i = 0; i < kLanes / 2; ++i) {
          tile[2 * i] = interleave<0>(before[i], before[i + kLanes / 2], kAllLanes);
          tile[2 * i + 1] = interleave<1>(before[i], before[i + kLanes / 2], kAllLanes);
        }
      }
      NEARVOTE_UNROLL
      for (std::size_t i = 0; i < kLanes; ++i) store(out + (column + i) * rows + row, tile[i]);
    }
  }
}

NEARVOTE_KERNEL_END
