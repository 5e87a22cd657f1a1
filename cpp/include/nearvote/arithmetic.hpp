#pragma once

#include <cfenv>

namespace nearvote {

// Gives this thread the default floating-point settings until the end of the scope, and then the
// ones it had. Other libraries switch on flush-to-zero or change the rounding, each thread has
// settings of its own, and the margins of docs/exactness.md hold only under the defaults.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&found_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
  ~DefaultArithmetic() { std::fesetenv(&found_); }

 private:
  std::fenv_t found_{};
};

}  // namespace nearvote
