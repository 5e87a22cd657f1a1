#include "nearvote/arithmetic.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace nearvote {

DefaultArithmetic::DefaultArithmetic() {
  std::fegetenv(&found_);
#ifdef __x86_64__
  found_control_ = _mm_getcsr();
#endif
  std::fesetenv(FE_DFL_ENV);
#ifdef __x86_64__
  _mm_setcsr(_MM_MASK_MASK);  // no traps, no flushing, and rounding to nearest
#endif
}

DefaultArithmetic::~DefaultArithmetic() {
  std::fesetenv(&found_);
#ifdef __x86_64__
  _mm_setcsr(found_control_);
#endif
}

}  // namespace nearvote
