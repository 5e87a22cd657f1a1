#pragma once

#include "query_mask.hpp"
#include "selector.hpp"

NEARVOTE_KERNEL_BEGIN

// The scan reads the points a block at a time, for a batch of nearby queries at once.
inline constexpr std::size_t kBlockSize = 16 * kLeafSize;

// The queries under way. A "group" is kLanes of them, one per lane.
struct Batch {
  std::size_t columns = 0;
  std::vector<Query> queries;
  std::vector<Selector> selectors;
  std::array<float, kBatchSize> bounds{};  // the reach of each selector's, as of the last block
  Buffer<float> placed;                    // [group][column][lane]
  Buffer<double> precise;                  // the same, only where the points outgrow float32

  const float* group(std::size_t index) const { return &placed[index * columns * kLanes]; }
  static bool touches_group(QueryMask mask, std::size_t index) {
    return (mask >> (index * kLanes) & ((QueryMask{1} << kLanes) - 1)) != 0;
  }
};

NEARVOTE_KERNEL_END
