#pragma once

// Vectors of the current instruction set. Every intrinsic in the project is in this file.

#include "target.hpp"

#if NEARVOTE_LANES == 16
#define NEARVOTE_X86(operation) _mm512_##operation
#elif NEARVOTE_LANES == 8
#define NEARVOTE_X86(operation) _mm256_##operation
#elif defined(__x86_64__)
#define NEARVOTE_X86(operation) _mm_##operation
#endif

#define NEARVOTE_INLINE_LAMBDA __attribute__((always_inline))

NEARVOTE_KERNEL_BEGIN

inline constexpr std::size_t kLanes = NEARVOTE_LANES;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

using Floats [[gnu::vector_size(4 * kLanes)]] = float;
using Doubles [[gnu::vector_size(4 * kLanes)]] = double;
using Ints [[gnu::vector_size(4 * kLanes)]] = std::int32_t;
using LaneMask = std::uint32_t;                               // bit i stands for lane i
using Register [[gnu::vector_size(4 * kLanes)]] = long long;  // what integer intrinsics take

constexpr std::size_t round_up(std::size_t count, std::size_t step) {
  return ceil_div(count, step) * step;
}

template <class Vector = Floats>
NEARVOTE_INLINE Vector load(const void* source) {
  Vector vector;
  std::memcpy(&vector, source, sizeof vector);
  return vector;
}

template <class Vector>
NEARVOTE_INLINE void store(void* target, Vector vector) {
  std::memcpy(target, &vector, sizeof vector);
}

template <class To, class From>
NEARVOTE_INLINE To bits_as(From vector) {
  return reinterpret_cast<To>(vector);
}

NEARVOTE_INLINE Floats splat(float value) { return value - Floats{}; }
NEARVOTE_INLINE Ints splat(std::int32_t value) { return value - Ints{}; }

NEARVOTE_INLINE Ints lane_numbers() {
  static constexpr std::array<std::int32_t, 16> kNumbers{0, 1, 2,  3,  4,  5,  6,  7,
                                                         8, 9, 10, 11, 12, 13, 14, 15};
  return load<Ints>(kNumbers.data());
}

NEARVOTE_INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
NEARVOTE_INLINE Ints truncated(Floats values) { return __builtin_convertvector(values, Ints); }
NEARVOTE_INLINE Floats abs(Floats x) { return bits_as<Floats>(bits_as<Ints>(x) & INT32_MAX); }
NEARVOTE_INLINE Ints min(Ints a, Ints b) { return a < b ? a : b; }
NEARVOTE_INLINE Ints max(Ints a, Ints b) { return a > b ? a : b; }

// values[lane] - origin, subtracted in their own precision and then rounded to float32.
NEARVOTE_INLINE Floats differences(const float* values, float origin) {
  return load(values) - splat(origin);
}
NEARVOTE_INLINE Floats differences(const double* values, double origin) {
  // In halves, because GCC takes a vector wider than a register through the stack.
  using Half [[gnu::vector_size(2 * kLanes)]] = float;
  const auto low = __builtin_convertvector(load<Doubles>(values) - origin, Half);
  const auto high = __builtin_convertvector(load<Doubles>(values + kLanes / 2) - origin, Half);
  return [&]<std::size_t... kLane>(std::index_sequence<kLane...>) NEARVOTE_INLINE_LAMBDA {
    return __builtin_shufflevector(low, high, kLane...);
  }(std::make_index_sequence<kLanes>());
}

// The nearest whole number, for values below 2^22.
NEARVOTE_INLINE Floats rounded(Floats x) { return (x + 0x1.8p23F) - 0x1.8p23F; }

#ifdef NEARVOTE_X86
NEARVOTE_INLINE Floats min(Floats a, Floats b) { return NEARVOTE_X86(min_ps)(a, b); }
NEARVOTE_INLINE Floats max(Floats a, Floats b) { return NEARVOTE_X86(max_ps)(a, b); }
NEARVOTE_INLINE Floats sqrt(Floats x) { return NEARVOTE_X86(sqrt_ps)(x); }
#else
NEARVOTE_INLINE Floats min(Floats a, Floats b) { return a < b ? a : b; }
NEARVOTE_INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }
NEARVOTE_INLINE Floats sqrt(Floats x) {
  for (std::size_t lane = 0; lane < kLanes; ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
}
#endif

// a * b + c, rounded once or twice.
NEARVOTE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
#if NEARVOTE_LANES > 4
  return NEARVOTE_X86(fmadd_ps)(a, b, c);
#else
  return a * b + c;
#endif
}

NEARVOTE_INLINE LaneMask lanes_at_most(Floats values, Floats limits) {
#if NEARVOTE_LANES == 16
  return _mm512_cmp_ps_mask(values, limits, _CMP_LE_OQ);
#elif defined(NEARVOTE_X86)
  return static_cast<LaneMask>(NEARVOTE_X86(movemask_ps)(bits_as<Floats>(values <= limits)));
#else
  const Ints bits = (values <= limits) & Ints{1, 2, 4, 8};
  return static_cast<LaneMask>((bits[0] | bits[1]) | (bits[2] | bits[3]));
#endif
}

// Lane i receives lane i ^ kDistance.
template <std::size_t kDistance, class Vector, std::size_t... kLane>
NEARVOTE_INLINE Vector swap_lanes(Vector vector, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(vector, vector, (kLane ^ kDistance)...);
}

template <std::size_t kCount>
using Tile = std::array<Floats, kCount>;

// Lane by lane.
template <std::size_t kCount>
NEARVOTE_INLINE Floats least_of(const Tile<kCount>& tile) {
  Floats least = tile[0];
  NEARVOTE_UNROLL
  for (std::size_t v = 1; v < kCount; ++v) least = min(least, tile[v]);
  return least;
}

enum class Fold : std::uint8_t { least, greatest, sum };

// Every lane receives the result over all lanes.
template <Fold kFold, std::size_t kDistance = kLanes / 2, class Vector>
NEARVOTE_INLINE Vector fold(Vector vector) {
  if constexpr (kDistance == 0) {
    return vector;
  } else {
    const Vector other = swap_lanes<kDistance>(vector, std::make_index_sequence<kLanes>());
    if constexpr (kFold == Fold::least) return fold<kFold, kDistance / 2>(min(vector, other));
    if constexpr (kFold == Fold::greatest) return fold<kFold, kDistance / 2>(max(vector, other));
    if constexpr (kFold == Fold::sum) return fold<kFold, kDistance / 2>(vector + other);
  }
}

// The k-th smallest lane, counting from 1, in every lane.
NEARVOTE_INLINE Floats kth_lane(Floats values, std::int32_t k) {
  const auto negated_ranks = [&]<std::size_t... kOther>(
                                 std::index_sequence<kOther...>) NEARVOTE_INLINE_LAMBDA {
    return (... + (swap_lanes<kOther + 1>(values, std::make_index_sequence<kLanes>()) < values));
  }(std::make_index_sequence<kLanes - 1>());
  return fold<Fold::greatest>(negated_ranks > -k ? values : splat(-kInfinity));
}

#if NEARVOTE_LANES == 8
// For each mask, the numbers of its lanes in order.
inline constexpr auto kChosenLanes = [] {
  std::array<std::array<std::int32_t, kLanes>, 1U << kLanes> table{};
  for (LaneMask mask = 0; mask < table.size(); ++mask) {
    std::size_t count = 0;
    for (int lane = 0; lane < 8; ++lane) {
      if ((mask >> lane & 1U) != 0) table[mask][count++] = lane;
    }
  }
  return table;
}();
#endif

// Writes the chosen lanes of both vectors, packed, and counts them. Both targets must have room for
// a whole vector.
NEARVOTE_INLINE std::size_t store_chosen(LaneMask chosen, Floats keys, Ints ids, float* key_target,
                                         std::uint32_t* id_target) {
#if NEARVOTE_LANES == 16
  const auto mask = static_cast<__mmask16>(chosen);
  store(key_target, _mm512_maskz_compress_ps(mask, keys));
  store(id_target, _mm512_maskz_compress_epi32(mask, bits_as<Register>(ids)));
  return static_cast<std::size_t>(__builtin_popcount(chosen));
#elif NEARVOTE_LANES == 8
  const auto lanes = load<Register>(kChosenLanes[chosen].data());
  store(key_target, _mm256_permutevar8x32_ps(keys, lanes));
  store(id_target, _mm256_permutevar8x32_epi32(bits_as<Register>(ids), lanes));
  return static_cast<std::size_t>(__builtin_popcount(chosen));
#else
  std::size_t count = 0;
  NEARVOTE_UNROLL
  for (std::size_t lane = 0; lane < kLanes; ++lane) {
    key_target[count] = keys[lane];
    id_target[count] = static_cast<std::uint32_t>(ids[lane]);
    count += chosen >> lane & 1U;
  }
  return count;
#endif
}

// AVX-512 sums products of bytes in 32 bits, and the other instruction sets in 16.
inline constexpr std::size_t kSumBytes = kLanes == 16 ? 4 : 2;
using Sum = std::conditional_t<kSumBytes == 4, std::uint32_t, std::uint16_t>;  // wraps around
using Sums [[gnu::vector_size(4 * kLanes)]] = Sum;

// Adds to each sum the dot product of the bytes in its place. `signed_bytes` run from -127 to 127,
// and `unsigned_bytes` up to 255, or to 127 for 16-bit sums.
NEARVOTE_INLINE Sums add_byte_products(Sums sums, Sums unsigned_bytes, Sums signed_bytes) {
#if NEARVOTE_LANES == 16
  // With the intrinsic, GCC 12 copies every sum to another register and back.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes));
  return sums;
#elif NEARVOTE_LANES == 8
  return sums + bits_as<Sums>(_mm256_maddubs_epi16(bits_as<Register>(unsigned_bytes),
                                                   bits_as<Register>(signed_bytes)));
#else
  using Shorts [[gnu::vector_size(4 * kLanes)]] = std::int16_t;
  const auto low = bits_as<Sums>(bits_as<Shorts>(signed_bytes << 8) >> 8);
  const auto high = bits_as<Sums>(bits_as<Shorts>(signed_bytes) >> 8);
  return sums + (unsigned_bytes & 0xFF) * low + (unsigned_bytes >> 8) * high;
#endif
}

NEARVOTE_KERNEL_END
