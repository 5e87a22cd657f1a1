#pragma once

// Float64 sums in the order of NumPy's pairwise sum, which is the same on every instruction set.

#include "simd.hpp"

NEARVOTE_KERNEL_BEGIN

inline constexpr std::size_t kPartialSums = 8;
inline constexpr std::size_t kPairwiseBlock = 128;

// Adds up sum_block(begin, end) over NumPy's blocks of the terms from `begin` to `end`.
template <class SumBlock>
auto sum_of_blocks(const SumBlock& sum_block, std::size_t begin, std::size_t end) {
  if (end - begin <= kPairwiseBlock) return sum_block(begin, end);
  const std::size_t middle = begin + (end - begin) / 2 / kPartialSums * kPartialSums;
  return sum_of_blocks(sum_block, begin, middle) + sum_of_blocks(sum_block, middle, end);
}

// One sum. `terms.one(j)` gives a term, and `terms.several(j)` a vector of them from j on.
template <class Terms>
NEARVOTE_INLINE double pairwise_sum(const Terms& terms, std::size_t count) {
  const auto sum_block = [&](std::size_t j, std::size_t end) NEARVOTE_INLINE_LAMBDA {
    constexpr std::size_t kVectors = kPartialSums / kDoubleLanes;
    double sum = 0;
    if (end - j >= kPartialSums) {
      std::array<Doubles, kVectors> partial{};
      for (; j + kPartialSums <= end; j += kPartialSums) {
        NEARVOTE_UNROLL
        for (std::size_t v = 0; v < kVectors; ++v)
          partial[v] += terms.several(j + v * kDoubleLanes);
      }
      const auto pair = [&](std::size_t i) NEARVOTE_INLINE_LAMBDA {
        const Doubles sums = partial[i / kDoubleLanes];
        return sums[i % kDoubleLanes] + sums[i % kDoubleLanes + 1];
      };
      sum = (pair(0) + pair(2)) + (pair(4) + pair(6));
    }
    for (; j < end; ++j) sum += terms.one(j);
    return sum;
  };
  return count <= kPairwiseBlock ? sum_block(0, count) : sum_of_blocks(sum_block, 0, count);
}

// One sum in each lane. `terms(j)` gives term j of every sum.
template <class Terms>
NEARVOTE_INLINE Doubles pairwise_sums(const Terms& terms, std::size_t count) {
  const auto sum_block = [&](std::size_t j, std::size_t end) NEARVOTE_INLINE_LAMBDA {
    std::array<Doubles, kPartialSums> partial{};
    for (; j + kPartialSums <= end; j += kPartialSums) {
      repeat<kPartialSums>([&](std::size_t i)
                               NEARVOTE_INLINE_LAMBDA { partial[i] += terms(j + i); });
    }
    Doubles sums = ((partial[0] + partial[1]) + (partial[2] + partial[3])) +
                   ((partial[4] + partial[5]) + (partial[6] + partial[7]));
    for (; j < end; ++j) sums += terms(j);
    return sums;
  };
  return count <= kPairwiseBlock ? sum_block(0, count) : sum_of_blocks(sum_block, 0, count);
}

NEARVOTE_KERNEL_END
