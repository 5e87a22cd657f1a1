#pragma once

#include <stdexcept>

namespace nearvote {

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

}  // namespace nearvote
