#pragma once

// The scan's inner loop: dot products of a few queries' codes with a tile of points' codes.

#include "byte_codes.hpp"

NEARVOTE_KERNEL_BEGIN

// 16-bit products come out multiplied by 2^16, as the high halves of 32-bit lanes.
inline constexpr float kProductUnit = kHasWideSums ? 1 : 0x1p-16F;

// A query's codes: one 32-bit value every kLanes, filled with a step's codes, so that a plain
// broadcast fills a vector.
template <std::size_t kQueries>
using QueryCodes = std::array<const std::int32_t*, kQueries>;

inline constexpr std::size_t kRowVectors = kTileSize * sizeof(Sum) / sizeof(Sums);
using Row = std::array<Sums, kRowVectors>;

NEARVOTE_INLINE Row load_row(const Sum* place) {
  Row row;
  NEARVOTE_UNROLL
  for (std::size_t v = 0; v < kRowVectors; ++v) {
    row[v] = load<Sums>(place + v * kTileSize / kRowVectors);
  }
  return row;
}

template <std::size_t kQueries>
NEARVOTE_INLINE std::array<Row, kQueries> sum_chunk(const Sum* codes,
                                                    const QueryCodes<kQueries>& queries,
                                                    std::size_t begin, std::size_t end) {
  std::array<Row, kQueries> sums;
  NEARVOTE_UNROLL
  for (std::size_t q = 0; q < kQueries; ++q) sums[q] = load_row(codes);
  for (std::size_t step = begin; step < end; ++step) {
    codes += kTileSize;
    const Row points = load_row(codes);
    NEARVOTE_UNROLL
    for (std::size_t q = 0; q < kQueries; ++q) {
      const auto query = bits_as<Sums>(splat(queries[q][step * kLanes]));
      NEARVOTE_UNROLL
      for (std::size_t v = 0; v < kRowVectors; ++v) {
        sums[q][v] = add_byte_products(sums[q][v], query, points[v]);
      }
    }
  }
  return sums;
}

// A high half is read with the low one still below it, which raises its product by less than 1.
NEARVOTE_INLINE Tile<kTileVectors> widened(const Row& sums) {
  Tile<kTileVectors> products;
  NEARVOTE_UNROLL
  for (std::size_t v = 0; v < kTileVectors; ++v) {
    const auto lanes = bits_as<Ints>(sums[v * kRowVectors / kTileVectors]);
    products[v] = to_floats(!kHasWideSums && v % 2 == 0 ? lanes << 16 : lanes);
  }
  return products;
}

// Calls take(q, products) for each query.
template <bool kSeveralChunks, std::size_t kQueries, class Take>
NEARVOTE_INLINE void multiply_tile(const Sum* codes, std::size_t steps,
                                   const QueryCodes<kQueries>& queries, Take take) {
  std::array<Tile<kTileVectors>, kQueries> earlier{};
  std::size_t step = 0;
  for (; kSeveralChunks && step + kChunkSteps < steps; step += kChunkSteps) {
    const auto sums = sum_chunk(codes, queries, step, step + kChunkSteps);
    codes += (kChunkSteps + 1) * kTileSize;
    NEARVOTE_UNROLL
    for (std::size_t q = 0; q < kQueries; ++q) {
      const auto products = widened(sums[q]);
      NEARVOTE_UNROLL
      for (std::size_t v = 0; v < kTileVectors; ++v) earlier[q][v] += products[v];
    }
  }
  const auto sums = sum_chunk(codes, queries, step, steps);
  NEARVOTE_UNROLL
  for (std::size_t q = 0; q < kQueries; ++q) {
    auto products = widened(sums[q]);  // NOLINT(misc-const-correctness)
    if constexpr (kSeveralChunks) {
      NEARVOTE_UNROLL
      for (std::size_t v = 0; v < kTileVectors; ++v) products[v] += earlier[q][v];
    }
    take(q, products);
  }
}

NEARVOTE_KERNEL_END
