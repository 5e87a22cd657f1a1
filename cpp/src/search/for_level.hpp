#pragma once

#include "nearvote/simd_level.hpp"

// The version of `name` that was compiled for an instruction set. Only x86 has more than one.
#ifdef NEARVOTE_X86_KERNELS
#define NEARVOTE_FOR_LEVEL(level, name)        \
  ((level) == SimdLevel::avx512 ? avx512::name \
   : (level) == SimdLevel::avx2 ? avx2::name   \
                                : baseline::name)
#else
#define NEARVOTE_FOR_LEVEL(level, name) (static_cast<void>(level), baseline::name)
#endif
