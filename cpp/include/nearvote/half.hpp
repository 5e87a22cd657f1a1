#pragma once

#include <bit>
#include <cstdint>

namespace nearvote {

// A number in IEEE's 16-bit format, NumPy's float16. It is only stored, and read as a float.
struct Half {
  // With its bits moved to their places in a float, a finite value is too small by this factor.
  static constexpr float kExponentGap = 0x1p112F;

  operator float() const {  // NOLINT(*-explicit-constructor): no value changes
    const std::uint32_t magnitude = (bits & 0x7FFFU) << 13;
    const std::uint32_t moved = (bits & 0x8000U) << 16 | magnitude;
    const bool is_finite = magnitude < 0x7C00U << 13;
    return std::bit_cast<float>(is_finite ? moved : moved | 0x7F800000U) * kExponentGap;
  }

  std::uint16_t bits;
};

}  // namespace nearvote
