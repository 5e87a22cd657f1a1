#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "nearvote/bit_index.hpp"
#include "search/candidate_pool.hpp"

namespace nearvote {

// This many points lie side by side, word by word, so that each takes one lane of a vector.
inline constexpr std::size_t kBitGroup = 16;

// A bit block is a run of points that starts at a group.
struct BitBlock {
  BitMetric metric;
  float columns;
  const std::uint32_t* words;  // of all points
  const float* set_bits;       // of all points
  std::size_t begin;
  std::size_t end;
};

// Offers the pool those points of the block that are within its bound, with their distances as
// keys.
using BitScan = void(const BitBlock& block, std::span<const std::uint32_t> query,
                     CandidatePool& pool);

namespace baseline {
BitScan scan_bits;
}
namespace avx2 {
BitScan scan_bits;
}
namespace avx512 {
BitScan scan_bits;
}

}  // namespace nearvote
