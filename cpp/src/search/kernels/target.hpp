#pragma once

// The files in this folder are compiled once per instruction set, each time into that set's
// namespace. The set is switched on by pragma, not by compiler flag, and only after every shared
// header has been read. Templates from those headers thus stay baseline code, and the linker cannot
// hand an AVX-512 copy of one to a baseline caller. Include shared headers here and nowhere else.

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#ifdef __x86_64__
// GCC 12 warns about its own AVX-512 intrinsics, which leave unused operands unset on purpose.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "nearvote/heap.hpp"
#include "search/engine.hpp"
#include "support/require.hpp"

#if NEARVOTE_LANES == 16
#define NEARVOTE_LEVEL avx512
#define NEARVOTE_FEATURES "avx2,fma,bmi,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni"
#elif NEARVOTE_LANES == 8
#define NEARVOTE_LEVEL avx2
#define NEARVOTE_FEATURES "avx2,fma,bmi,bmi2,popcnt"
#elif defined(NEARVOTE_DOT_PRODUCTS)
#define NEARVOTE_LEVEL dotprod
#else
#define NEARVOTE_LEVEL baseline
#endif

// A universal build for macOS compiles every file for both kinds of CPU. For each, the other's
// namespaces hold baseline code, which is never called.
#ifndef __aarch64__
#undef NEARVOTE_DOT_PRODUCTS
#endif
#ifndef __x86_64__
#undef NEARVOTE_FEATURES
#undef NEARVOTE_LANES
#define NEARVOTE_LANES 4
#endif

// GCC's pragma would replace the whole architecture, so there simd.hpp asks for the one
// instruction.
#if defined(NEARVOTE_DOT_PRODUCTS) && defined(__clang__)
#define NEARVOTE_FEATURES "dotprod"
#endif

#define NEARVOTE_PRAGMA_TEXT(text) _Pragma(#text)
#define NEARVOTE_PRAGMA(text) NEARVOTE_PRAGMA_TEXT(text)

#ifndef NEARVOTE_FEATURES
#define NEARVOTE_TARGET_ON
#define NEARVOTE_TARGET_OFF
#elif defined(__clang__)
#define NEARVOTE_TARGET_ON \
  NEARVOTE_PRAGMA(         \
      clang attribute push(__attribute__((target(NEARVOTE_FEATURES))), apply_to = function))
#define NEARVOTE_TARGET_OFF NEARVOTE_PRAGMA(clang attribute pop)
#else
#define NEARVOTE_TARGET_ON \
  NEARVOTE_PRAGMA(GCC push_options) NEARVOTE_PRAGMA(GCC target(NEARVOTE_FEATURES))
#define NEARVOTE_TARGET_OFF NEARVOTE_PRAGMA(GCC pop_options)
#endif

#define NEARVOTE_KERNEL_BEGIN NEARVOTE_TARGET_ON namespace nearvote::NEARVOTE_LEVEL {
#define NEARVOTE_KERNEL_END \
  }                         \
  NEARVOTE_TARGET_OFF

#define NEARVOTE_INLINE [[gnu::always_inline]] inline
// Loops over a few vectors must unroll for those to live in registers.
#define NEARVOTE_UNROLL _Pragma("GCC unroll 16")
