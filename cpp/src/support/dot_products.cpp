#include "support/dot_products.hpp"

#include "support/system.hpp"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace nearvote {
namespace {

bool cpu_has_dot_products() {
#if defined(__ARM_FEATURE_DOTPROD) || (defined(__aarch64__) && defined(__APPLE__))
  return true;  // every Mac with an Arm CPU has them
#elif defined(__aarch64__) && defined(__linux__)
  constexpr unsigned long kDotProductBit = 1UL << 20;  // HWCAP_ASIMDDP, which old headers lack
  return (getauxval(AT_HWCAP) & kDotProductBit) != 0;
#else
  return false;
#endif
}

}  // namespace

bool uses_dot_products() {
  static const bool kUses =
      cpu_has_dot_products() && environment_variable("NEARVOTE_SIMD") != "baseline";
  return kUses;
}

}  // namespace nearvote
