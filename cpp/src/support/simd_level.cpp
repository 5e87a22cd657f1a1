#include "nearvote/simd_level.hpp"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace nearvote {
namespace {

// The features named here are the ones that kernels/target.hpp switches on.
SimdLevel level_of_cpu() {
#ifdef NEARVOTE_X86_KERNELS
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512vnni");
  if (has_avx2) return has_avx512 ? SimdLevel::avx512 : SimdLevel::avx2;
#endif
  return SimdLevel::baseline;
}

}  // namespace

SimdLevel best_simd_level() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): unsafe only beside a setenv, which this never calls.
  const char* cap = std::getenv("NEARVOTE_SIMD");
  if (!cap || *cap == '\0') return level_of_cpu();
  for (const auto level : {SimdLevel::baseline, SimdLevel::avx2, SimdLevel::avx512}) {
    if (name_of(level) == cap) return std::min(level, level_of_cpu());
  }
  throw std::invalid_argument("NEARVOTE_SIMD must be baseline, avx2 or avx512, not '" +
                              std::string(cap) + "'");
}

std::string_view name_of(SimdLevel level) {
  if (level == SimdLevel::avx512) return "avx512";
  return level == SimdLevel::avx2 ? "avx2" : "baseline";
}

}  // namespace nearvote
