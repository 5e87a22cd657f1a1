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

// Calls take(q, products) for each query.
template <std::size_t kQueries, class Take>
NEARVOTE_INLINE void multiply_chunk(const Sum* row, const QueryCodes<kQueries>& queries,
                                    std::size_t begin, std::size_t end, Take take) {
  std::array<Sums, kQueries * kRowVectors> sums;
  const auto of_row = [&](std::size_t i) NEARVOTE_INLINE_LAMBDA {
    return load<Sums>(row + i % kRowVectors * kTileSize / kRowVectors);
  };
  repeat<sums.size()>([&](std::size_t i) NEARVOTE_INLINE_LAMBDA { sums[i] = of_row(i); });
  for (std::size_t step = begin; step < end; ++step) {
    row += kTileSize;
    repeat<sums.size()>([&](std::size_t i) NEARVOTE_INLINE_LAMBDA {
      const auto query = bits_as<Sums>(splat(queries[i / kRowVectors][step * kLanes]));
      sums[i] = add_byte_products(sums[i], query, of_row(i));
    });
  }
  repeat<kQueries>([&](std::size_t q) NEARVOTE_INLINE_LAMBDA {
    Tile<kTileVectors> products;
    repeat<kTileVectors>([&](std::size_t v) NEARVOTE_INLINE_LAMBDA {
      // A high half is read with the low one below it, which raises its product by less than 1.
      const auto lanes = bits_as<Ints>(sums[(q * kTileVectors + v) * kRowVectors / kTileVectors]);
      products[v] = to_floats(!kHasWideSums && v % 2 == 0 ? lanes << 16 : lanes);
    });
    take(q, products);
  });
}

// The same over all chunks.
template <bool kSeveralChunks, std::size_t kQueries, class Take>
NEARVOTE_INLINE void multiply_tile(const Sum* codes, std::size_t steps,
                                   const QueryCodes<kQueries>& queries, Take take) {
  if constexpr (kSeveralChunks) {
    std::array<Tile<kTileVectors>, kQueries> totals{};
    const auto add = [&](std::size_t q, const Tile<kTileVectors>& products) NEARVOTE_INLINE_LAMBDA {
      repeat<kTileVectors>([&](std::size_t v)
                               NEARVOTE_INLINE_LAMBDA { totals[q][v] += products[v]; });
    };
    for (std::size_t step = 0; step < steps; step += kChunkSteps) {
      multiply_chunk(codes, queries, step, std::min(step + kChunkSteps, steps), add);
      codes += (kChunkSteps + 1) * kTileSize;
    }
    repeat<kQueries>([&](std::size_t q) NEARVOTE_INLINE_LAMBDA { take(q, totals[q]); });
  } else {
    multiply_chunk(codes, queries, 0, steps, take);
  }
}

NEARVOTE_KERNEL_END
