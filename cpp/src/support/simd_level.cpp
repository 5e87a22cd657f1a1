#include "nearvote/simd_level.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "support/system.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace nearvote {
namespace {

#if defined(NEARVOTE_X86_KERNELS) && defined(__x86_64__)

// The registers that the operating system saves when it switches threads, as bits of XCR0.
constexpr unsigned kAvxRegisters = 0x06;
constexpr unsigned kAvx512Registers = 0xE6;

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The features named here are the ones that kernels/target.hpp switches on. The CPU is asked
// directly, because __builtin_cpu_supports needs a library that Microsoft's linker does not add.
SimdLevel level_of_cpu() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);
  if (!has_all(ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_POPCNT)) return SimdLevel::baseline;
  unsigned saved = 0;  // NOLINT(misc-const-correctness): the instruction below writes it
  asm volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
  if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) == 0) return SimdLevel::baseline;
  const bool has_avx2 =
      has_all(saved, kAvxRegisters) && has_all(ebx, bit_AVX2 | bit_BMI | bit_BMI2);
  const bool has_avx512 = has_all(saved, kAvx512Registers) && has_all(ecx, bit_AVX512VNNI) &&
                          has_all(ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
  if (!has_avx2) return SimdLevel::baseline;
  return has_avx512 ? SimdLevel::avx512 : SimdLevel::avx2;
}

#else

SimdLevel level_of_cpu() { return SimdLevel::baseline; }

#endif

}  // namespace

SimdLevel best_simd_level() {
  static const SimdLevel kOfCpu = level_of_cpu();  // asking is slow in a virtual machine
  const std::string cap = environment_variable("NEARVOTE_SIMD");
  if (cap.empty()) return kOfCpu;
  for (const auto level : {SimdLevel::baseline, SimdLevel::avx2, SimdLevel::avx512}) {
    if (name_of(level) == cap) return std::min(level, kOfCpu);
  }
  throw std::invalid_argument("NEARVOTE_SIMD must be baseline, avx2 or avx512, not '" + cap + "'");
}

std::string_view name_of(SimdLevel level) {
  if (level == SimdLevel::avx512) return "avx512";
  return level == SimdLevel::avx2 ? "avx2" : "baseline";
}

}  // namespace nearvote
