#pragma once

#include <cstdint>

#include "nearvote/tokens.hpp"

namespace nearvote {

// 2^64 divided by the golden ratio, whose multiples are spread evenly.
inline constexpr std::uint64_t kGolden = 0x9E3779B97F4A7C15;

// Spreads every bit over the whole result. Unlike cell_hash(), this is part of the model file.
inline std::uint64_t mix(std::uint64_t bits) {
  const auto product = static_cast<__uint128_t>(bits ^ kGolden) * 0xD6E8FEB86659FD93;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

inline Token to_token(std::uint64_t bits) { return static_cast<Token>(mix(bits) >> 32); }

}  // namespace nearvote
