#pragma once

#include <cstdint>
#include <string_view>

namespace nearvote {

enum class SimdLevel : std::uint8_t { baseline, avx2, avx512 };

// The widest level that this CPU runs, capped by the environment variable NEARVOTE_SIMD.
SimdLevel best_simd_level();

std::string_view name_of(SimdLevel level);

}  // namespace nearvote
