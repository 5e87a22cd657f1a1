#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace nearvote {

// A row's hash is the sum of this over its cells.
inline std::uint64_t cell_hash(double value, std::size_t column) {
  // Multiplying into 128 bits and folding them spreads every input bit over the result.
  const auto mix = [](std::uint64_t bits) {
    const auto product = static_cast<__uint128_t>(bits) * 0xD6E8FEB86659FD93;
    return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
  };
  const std::uint64_t salt = (column + 1) * 0x9E3779B97F4A7C15;
  return mix(mix(std::bit_cast<std::uint64_t>(value + 0.0) ^ salt));  // adding 0 turns -0 into 0
}

}  // namespace nearvote
