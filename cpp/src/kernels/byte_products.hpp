#pragma once

// The scan's inner loop: dot products of a few queries' codes with a tile of points' codes.

#include "byte_codes.hpp"

NEARVOTE_KERNEL_BEGIN

// Products come out multiplied by 2^16, as the high halves of 32-bit lanes.
inline constexpr float kProductUnit = 0x1p-16F;

// A query's codes: one 32-bit value every kLanes, holding a pair of codes twice over, so that a
// plain broadcast fills a vector.
template <std::size_t kQueries>
using QueryCodes = std::array<const std::int32_t*, kQueries>;

using WordTile = std::array<Words, 2>;

template <std::size_t kQueries>
NEARVOTE_INLINE std::array<WordTile, kQueries> sum_chunk(const std::uint16_t* row,
                                                         const QueryCodes<kQueries>& queries,
                                                         std::size_t begin, std::size_t end) {
  std::array<WordTile, kQueries> sums;
  NEARVOTE_UNROLL
  for (std::size_t q = 0; q < kQueries; ++q) {
    sums[q] = {load<Words>(row), load<Words>(row + 2 * kLanes)};
  }
  for (std::size_t pair = begin; pair < end; ++pair) {
    row += kTileSize;
    const auto first = load<Words>(row);
    const auto second = load<Words>(row + 2 * kLanes);
    NEARVOTE_UNROLL
    for (std::size_t q = 0; q < kQueries; ++q) {
      const auto query = bits_as<Words>(splat(queries[q][pair * kLanes]));
      sums[q][0] += dot_byte_pairs(query, first);
      sums[q][1] += dot_byte_pairs(query, second);
    }
  }
  return sums;
}

// A high word is read with the low one still below it, which raises its product by less than 1.
NEARVOTE_INLINE Tile<kTileVectors> widened(const WordTile& sums) {
  const auto first = bits_as<Ints>(sums[0]);
  const auto second = bits_as<Ints>(sums[1]);
  return {to_floats(first << 16), to_floats(first), to_floats(second << 16), to_floats(second)};
}

// Calls take(q, products) for each query.
template <bool kSeveralChunks, std::size_t kQueries, class Take>
NEARVOTE_INLINE void multiply_tile(const std::uint16_t* codes, std::size_t pairs,
                                   const QueryCodes<kQueries>& queries, Take take) {
  std::array<Tile<kTileVectors>, kQueries> earlier{};
  std::size_t pair = 0;
  for (; kSeveralChunks && pair + kChunkPairs < pairs; pair += kChunkPairs) {
    const auto sums = sum_chunk(codes, queries, pair, pair + kChunkPairs);
    codes += (kChunkPairs + 1) * kTileSize;
    NEARVOTE_UNROLL
    for (std::size_t q = 0; q < kQueries; ++q) {
      const auto products = widened(sums[q]);
      NEARVOTE_UNROLL
      for (std::size_t v = 0; v < kTileVectors; ++v) earlier[q][v] += products[v];
    }
  }
  const auto sums = sum_chunk(codes, queries, pair, pairs);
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
