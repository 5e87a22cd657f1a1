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
inline constexpr std::size_t kDoubleLanes = kLanes / 2;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

using Floats [[gnu::vector_size(4 * kLanes)]] = float;
using Doubles [[gnu::vector_size(4 * kLanes)]] = double;
using Ints [[gnu::vector_size(4 * kLanes)]] = std::int32_t;
using LaneMask = std::uint32_t;                               // bit i stands for lane i
using Register [[gnu::vector_size(4 * kLanes)]] = long long;  // what integer intrinsics take

constexpr std::size_t round_up(std::size_t count, std::size_t step) {
  return ceil_div(count, step) * step;
}

// Calls function(0), function(1), ... with constants. Arrays indexed by them can live in registers,
// whereas GCC leaves an array in memory if it was indexed by a loop, even one that it unrolls.
template <std::size_t kCount, class Function>
NEARVOTE_INLINE void repeat(Function function) {
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>)
      NEARVOTE_INLINE_LAMBDA { (function(kIndex), ...); }(std::make_index_sequence<kCount>());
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

NEARVOTE_INLINE Doubles abs(Doubles x) {
  return bits_as<Doubles>(bits_as<Register>(x) & INT64_MAX);
}

// In halves, because GCC takes a vector wider than a register through the stack.
using HalfFloats [[gnu::vector_size(2 * kLanes)]] = float;

NEARVOTE_INLINE Floats to_floats(Doubles low, Doubles high) {
  return [&]<std::size_t... kLane>(std::index_sequence<kLane...>) NEARVOTE_INLINE_LAMBDA {
    return __builtin_shufflevector(__builtin_convertvector(low, HalfFloats),
                                   __builtin_convertvector(high, HalfFloats), kLane...);
  }(std::make_index_sequence<kLanes>());
}

// values[lane] - origin, subtracted in their own precision and then rounded to float32.
NEARVOTE_INLINE Floats differences(const float* values, float origin) {
  return load(values) - splat(origin);
}
NEARVOTE_INLINE Floats differences(const double* values, double origin) {
  return to_floats(load<Doubles>(values) - origin, load<Doubles>(values + kDoubleLanes) - origin);
}

// The first kCount lanes receive unsigned numbers of 8 or 16 bits.
template <std::size_t kCount, class T>
NEARVOTE_INLINE Ints load_unsigned(const T* values) {
#if NEARVOTE_LANES > 4
  constexpr std::size_t kBytes = kCount * sizeof(T);
  const __m128i low = kBytes == 4   ? _mm_loadu_si32(values)
                      : kBytes == 8 ? _mm_loadu_si64(values)
                                    : load<__m128i>(values);
  if constexpr (sizeof(T) == 1) return bits_as<Ints>(NEARVOTE_X86(cvtepu8_epi32)(low));
#if NEARVOTE_LANES == 16
  return bits_as<Ints>(
      _mm512_cvtepu16_epi32(kBytes == 32 ? load<__m256i>(values) : _mm256_zextsi128_si256(low)));
#else
  return bits_as<Ints>(_mm256_cvtepu16_epi32(low));
#endif
#else
  Ints wide{};
  for (std::size_t lane = 0; lane < kCount; ++lane) wide[lane] = values[lane];
  return wide;
#endif
}

// The first kCount lanes receive stored values, which must be finite.
template <std::size_t kCount = kLanes>
NEARVOTE_INLINE Floats load_floats(const std::uint8_t* values) {
  return to_floats(load_unsigned<kCount>(values));
}
template <std::size_t kCount = kLanes>
NEARVOTE_INLINE Floats load_floats(const Half* values) {
  const Ints bits = load_unsigned<kCount>(reinterpret_cast<const std::uint16_t*>(values));
  return bits_as<Floats>((bits & 0x8000) << 16 | (bits & 0x7FFF) << 13) * Half::kExponentGap;
}
NEARVOTE_INLINE Floats load_floats(const float* values) { return load(values); }

template <class T>
NEARVOTE_INLINE Doubles load_doubles(const T* values) {
  if constexpr (std::is_same_v<T, double>) {
    return load<Doubles>(values);
  } else {
    HalfFloats floats;
    if constexpr (std::is_same_v<T, float>) {
      floats = load<HalfFloats>(values);
    } else {
      const Floats wide = load_floats<kDoubleLanes>(values);
      floats = load<HalfFloats>(&wide);
    }
#if NEARVOTE_LANES > 4
    return NEARVOTE_X86(cvtps_pd)(floats);
#else
    return __builtin_convertvector(floats, Doubles);
#endif
  }
}

// The nearest whole number, for values below 2^22.
NEARVOTE_INLINE Floats rounded(Floats x) { return (x + 0x1.8p23F) - 0x1.8p23F; }

#ifdef NEARVOTE_X86
NEARVOTE_INLINE Floats min(Floats a, Floats b) { return NEARVOTE_X86(min_ps)(a, b); }
NEARVOTE_INLINE Floats max(Floats a, Floats b) { return NEARVOTE_X86(max_ps)(a, b); }
NEARVOTE_INLINE Floats sqrt(Floats x) { return NEARVOTE_X86(sqrt_ps)(x); }
NEARVOTE_INLINE Doubles min(Doubles a, Doubles b) { return NEARVOTE_X86(min_pd)(a, b); }
NEARVOTE_INLINE Doubles max(Doubles a, Doubles b) { return NEARVOTE_X86(max_pd)(a, b); }
NEARVOTE_INLINE Doubles sqrt(Doubles x) { return NEARVOTE_X86(sqrt_pd)(x); }
#else
NEARVOTE_INLINE Doubles min(Doubles a, Doubles b) { return a < b ? a : b; }
NEARVOTE_INLINE Doubles max(Doubles a, Doubles b) { return a > b ? a : b; }
NEARVOTE_INLINE Doubles sqrt(Doubles x) { return Doubles{std::sqrt(x[0]), std::sqrt(x[1])}; }
NEARVOTE_INLINE Floats min(Floats a, Floats b) { return a < b ? a : b; }
NEARVOTE_INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }
NEARVOTE_INLINE Floats sqrt(Floats x) {
#ifdef __aarch64__
  return vsqrtq_f32(x);
#else
  for (std::size_t lane = 0; lane < kLanes; ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
#endif
}
#endif

// a * b + c, rounded once or twice.
NEARVOTE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
#if NEARVOTE_LANES > 4
  return NEARVOTE_X86(fmadd_ps)(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

NEARVOTE_INLINE LaneMask lanes_at_most(Floats values, Floats limits) {
#if NEARVOTE_LANES == 16
  return _mm512_cmp_ps_mask(values, limits, _CMP_LE_OQ);
#elif defined(NEARVOTE_X86)
  return static_cast<LaneMask>(NEARVOTE_X86(movemask_ps)(bits_as<Floats>(values <= limits)));
#elif defined(__aarch64__)
  return vaddvq_u32(vcleq_f32(values, limits) & uint32x4_t{1, 2, 4, 8});
#else
  const Ints bits = (values <= limits) & Ints{1, 2, 4, 8};
  return static_cast<LaneMask>((bits[0] | bits[1]) | (bits[2] | bits[3]));
#endif
}

NEARVOTE_INLINE LaneMask lanes_at_most(Doubles values, double limit) {
#if NEARVOTE_LANES == 16
  return _mm512_cmp_pd_mask(values, limit - Doubles{}, _CMP_LE_OQ);
#elif defined(NEARVOTE_X86)
  return static_cast<LaneMask>(NEARVOTE_X86(movemask_pd)(bits_as<Doubles>(values <= limit)));
#else
  return (values[0] <= limit ? 1U : 0U) | (values[1] <= limit ? 2U : 0U);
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

// Lanes 0 to 3 receive the sums of the four vectors.
NEARVOTE_INLINE Floats sum_each(const Tile<4>& tile) {
  constexpr auto kAll = std::make_index_sequence<kLanes>();
  const Ints is_odd = (lane_numbers() & 1) != 0;
  const Ints is_high = (lane_numbers() & 2) != 0;
  const Floats low = (is_odd ? tile[1] : tile[0]) + swap_lanes<1>(is_odd ? tile[0] : tile[1], kAll);
  const Floats high =
      (is_odd ? tile[3] : tile[2]) + swap_lanes<1>(is_odd ? tile[2] : tile[3], kAll);
  Floats sums = (is_high ? high : low) + swap_lanes<2>(is_high ? low : high, kAll);
  if constexpr (kLanes > 4) sums += swap_lanes<4 % kLanes>(sums, kAll);
  if constexpr (kLanes > 8) sums += swap_lanes<8 % kLanes>(sums, kAll);
  return sums;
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

#ifdef NEARVOTE_DOT_PRODUCTS
inline constexpr bool kBothBytesAreSigned = true;
#else
inline constexpr bool kBothBytesAreSigned = false;
#endif

// AVX-512 and Arm's dot products sum products of bytes in 32 bits, and the others in 16.
inline constexpr std::size_t kSumBytes = kLanes == 16 || kBothBytesAreSigned ? 4 : 2;
using Sum = std::conditional_t<kSumBytes == 4, std::uint32_t, std::uint16_t>;  // wraps around
using Sums [[gnu::vector_size(4 * kLanes)]] = Sum;

// Adds to each sum the dot product of the bytes in its place. `signed_bytes` run from -127 to 127,
// and so do `bytes` if kBothBytesAreSigned. If not, they run from 0 to 255, or to 127 for 16-bit
// sums.
NEARVOTE_INLINE Sums add_byte_products(Sums sums, Sums bytes, Sums signed_bytes) {
#ifdef NEARVOTE_DOT_PRODUCTS
  asm(
#if !defined(__ARM_FEATURE_DOTPROD) && !defined(__clang__)
      ".arch armv8.2-a+dotprod\n"
#endif
      "sdot %0.4s, %1.16b, %2.16b"
      : "+w"(sums)
      : "w"(bytes), "w"(signed_bytes));
  return sums;
#elif NEARVOTE_LANES == 16
  // With the intrinsic, GCC 12 copies every sum to another register and back.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(bytes), "v"(signed_bytes));
  return sums;
#elif NEARVOTE_LANES == 8
  return sums + bits_as<Sums>(_mm256_maddubs_epi16(bits_as<Register>(bytes),
                                                   bits_as<Register>(signed_bytes)));
#else
  using Shorts [[gnu::vector_size(4 * kLanes)]] = std::int16_t;
  const auto low = bits_as<Sums>(bits_as<Shorts>(signed_bytes << 8) >> 8);
  const auto high = bits_as<Sums>(bits_as<Shorts>(signed_bytes) >> 8);
  return sums + (bytes & 0xFF) * low + (bytes >> 8) * high;
#endif
}

NEARVOTE_KERNEL_END
