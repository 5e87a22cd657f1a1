#pragma once

#include "target.hpp"

NEARVOTE_KERNEL_BEGIN

// A batch is this many nearby queries, which read the points together.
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

NEARVOTE_KERNEL_END
