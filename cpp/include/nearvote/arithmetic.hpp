#pragma once

#include <cfenv>

namespace nearvote {

// Gives this thread the default floating-point settings until the end of the scope, and then the
// ones it had. Other libraries switch on flush-to-zero or change the rounding, each thread has
// settings of its own, and the margins of docs/exactness.md hold only under the defaults.
class DefaultArithmetic {
 public:
  DefaultArithmetic();
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
  ~DefaultArithmetic();

 private:
  std::fenv_t found_{};
  // On x86, the register that controls vector arithmetic. Not every C library counts it as part of
  // the environment.
  [[maybe_unused]] unsigned found_control_ = 0;
};

}  // namespace nearvote
