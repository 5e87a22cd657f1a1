#pragma once

#include "selector.hpp"

NEARVOTE_KERNEL_BEGIN

// The scan reads the points a block at a time, for a batch of nearby queries at once.
inline constexpr std::size_t kBlockSize = 16 * kLeafSize;
inline constexpr std::size_t kBatchSize = 64;

using QueryMask = std::uint64_t;  // bit i stands for query i of the batch

// The set bits of a mask, lowest first.
class MaskMembers {
 public:
  explicit MaskMembers(QueryMask mask) {
    for (; mask != 0; mask &= mask - 1) {
      members_[size_++] = static_cast<std::uint8_t>(std::countr_zero(mask));
    }
  }
  std::size_t size() const { return size_; }
  const std::uint8_t* begin() const { return members_.data(); }
  const std::uint8_t* end() const { return members_.data() + size_; }

 private:
  std::array<std::uint8_t, kBatchSize> members_;
  std::size_t size_ = 0;
};

// The queries under way. A "group" is kLanes of them, one per lane.
struct Batch {
  std::size_t columns = 0;
  std::vector<Query> queries;
  std::vector<Selector> selectors;
  std::array<float, kBatchSize> bounds{};  // each selector's, as of the last block
  Buffer<float> placed;                    // [group][column][lane]
  Buffer<double> precise;                  // the same, only where the points outgrow float32

  const float* group(std::size_t index) const { return &placed[index * columns * kLanes]; }
  static bool touches_group(QueryMask mask, std::size_t index) {
    return (mask >> (index * kLanes) & ((QueryMask{1} << kLanes) - 1)) != 0;
  }
};

NEARVOTE_KERNEL_END
