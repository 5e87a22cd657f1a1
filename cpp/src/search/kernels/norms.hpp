#pragma once

// The float32 filters' view of a metric. A "key" grows with distance and is cheaper to compute.
// `gaps(j, v)` gives the differences in column j for vector v of a tile.

#include "simd.hpp"

NEARVOTE_KERNEL_BEGIN

// kColumns fixes the number of columns at compile time; 0 leaves it to the argument.
template <std::size_t kColumns = 0>
struct Euclidean {
  static constexpr bool kSquaresKeys = true;
  static constexpr double kCyclesPerVector = 0.6;

  template <std::size_t kCount, class Gaps>
  NEARVOTE_INLINE Tile<kCount> keys(std::size_t columns, Gaps gaps) const {
    if constexpr (kCount == 1 && kColumns == 0) {
      // A single sum would wait for each multiply-add before the next.
      Tile<4> sums{};
      std::size_t j = 0;
      for (; j + 4 <= columns; j += 4) {
        NEARVOTE_UNROLL
        for (std::size_t i = 0; i < 4; ++i)
          sums[i] = multiply_add(gaps(j + i, 0), gaps(j + i, 0), sums[i]);
      }
      for (; j < columns; ++j) sums[0] = multiply_add(gaps(j, 0), gaps(j, 0), sums[0]);
      return {(sums[0] + sums[1]) + (sums[2] + sums[3])};
    }
    Tile<kCount> sums;
    NEARVOTE_UNROLL
    for (std::size_t v = 0; v < kCount; ++v) sums[v] = gaps(0, v) * gaps(0, v);
    for (std::size_t j = 1; j < (kColumns > 0 ? kColumns : columns); ++j) {
      NEARVOTE_UNROLL
      for (std::size_t v = 0; v < kCount; ++v) {
        sums[v] = multiply_add(gaps(j, v), gaps(j, v), sums[v]);
      }
    }
    return sums;
  }
};

// Manhattan (a sum of absolute gaps) or Chebyshev (the greatest).
template <Fold kFold>
struct AbsoluteGaps {
  static constexpr bool kSquaresKeys = false;
  static constexpr double kCyclesPerVector = 0.9;

  template <std::size_t kCount, class Gaps>
  NEARVOTE_INLINE Tile<kCount> keys(std::size_t columns, Gaps gaps) const {
    Tile<kCount> results{};
    for (std::size_t j = 0; j < columns; ++j) {
      NEARVOTE_UNROLL
      for (std::size_t v = 0; v < kCount; ++v) {
        const Floats gap = abs(gaps(j, v));
        results[v] = kFold == Fold::sum ? results[v] + gap : max(results[v], gap);
      }
    }
    return results;
  }
};

using Manhattan = AbsoluteGaps<Fold::sum>;
using Chebyshev = AbsoluteGaps<Fold::greatest>;

// Within 2^-21 plus one rounding of the result, for normal x. Gives about -127 for smaller x.
NEARVOTE_INLINE Floats rough_log2(Floats x) {
  constexpr std::int32_t kSqrtHalfBits = 0x3F3504F3;
  const Ints exponent = (bits_as<Ints>(x) - kSqrtHalfBits) >> 23;
  const auto mantissa = bits_as<Floats>(bits_as<Ints>(x) - exponent * (1 << 23));
  // log2 m = 2 atanh(t) / ln 2, and |t| < 0.172.
  const Floats t = (mantissa - 1.0F) / (mantissa + 1.0F);
  Floats series = splat(0.4121985831F);
  for (const float term : {0.5770780164F, 0.9617966939F, 2.8853900818F}) {
    series = multiply_add(series, t * t, splat(term));
  }
  return multiply_add(series, t, to_floats(exponent));
}

// Within a factor 1 + 2^-21, for x up to 100. Stops at 2^-100.
NEARVOTE_INLINE Floats rough_exp2(Floats x) {
  x = max(x, splat(-100.0F));
  const Floats whole = rounded(x);
  Floats series = splat(1.540353039e-4F);
  for (const float term :
       {1.333355815e-3F, 9.618129108e-3F, 5.550410866e-2F, 0.2402265070F, 0.6931471806F, 1.0F}) {
    series = multiply_add(series, x - whole, splat(term));
  }
  return bits_as<Floats>(bits_as<Ints>(series) + truncated(whole) * (1 << 23));
}

// Gaps are divided by the greatest before they are raised, so that no p overflows.
struct Minkowski {
  static constexpr bool kSquaresKeys = false;
  static constexpr double kCyclesPerVector = 12;

  // Past p = 2^40 the norm equals Chebyshev's to far within the margin.
  explicit Minkowski(double exponent) : p(static_cast<float>(std::min(exponent, 0x1p40))) {}

  template <std::size_t kCount, class Gaps>
  NEARVOTE_INLINE Tile<kCount> keys(std::size_t columns, Gaps gaps) const {
    Tile<kCount> results = Chebyshev().keys<kCount>(columns, gaps);
    for (std::size_t v = 0; v < kCount; ++v) {
      const Floats greatest = min(max(results[v], splat(0x1p-100F)), splat(0x1p100F));
      Floats sum{};
      for (std::size_t j = 0; j < columns; ++j) {
        sum += rough_exp2(p * rough_log2(min(abs(gaps(j, v)) / greatest, splat(1.0F))));
      }
      results[v] *= rough_exp2(rough_log2(sum) / p);
    }
    return results;
  }

  float p;
};

NEARVOTE_KERNEL_END
