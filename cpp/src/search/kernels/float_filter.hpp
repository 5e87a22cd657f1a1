#pragma once

#include "batch.hpp"
#include "leaves.hpp"

NEARVOTE_KERNEL_BEGIN

// The scan's filter for any norm: float32 keys, with each leaf kept in the cache for all queries.
template <class AnyNorm, class Coordinate>
class FloatFilter {
 public:
  using Norm = AnyNorm;
  using Points = Leaves<Coordinate>;
  static constexpr KeySource kKeySource = KeySource::coordinates;

  FloatFilter(const PointSet& /*set*/, const Norm& norm, const Points& leaves)
      : norm_(norm), leaves_(&leaves) {}

  void start(std::size_t /*member*/, const Demand& /*demand*/, Batch& /*batch*/) {}

  void scan(std::size_t block, std::size_t /*next*/, QueryMask active, Batch& batch) {
    constexpr std::size_t kLeavesPerBlock = kBlockSize / kLeafSize;
    const MaskMembers members(active);
    const std::size_t end = std::min((block + 1) * kLeavesPerBlock, leaves_->count());
    for (std::size_t leaf = block * kLeavesPerBlock; leaf < end; ++leaf) {
      for (const std::size_t member : members) {
        const auto keys = leaves_->keys(norm_, leaf, batch.queries[member].placed<Coordinate>());
        batch.selectors[member].offer(keys, leaf * kLeafSize);
      }
      const double vectors = static_cast<double>(batch.columns * kLeafVectors);
      cycles_ += static_cast<double>(members.size()) * (15 + vectors * Norm::kCyclesPerVector);
    }
  }

  bool finish(std::size_t /*member*/, Batch& /*batch*/) { return true; }

  double cycles() const { return cycles_; }

 private:
  Norm norm_;
  const Points* leaves_;
  double cycles_ = 0;
};

NEARVOTE_KERNEL_END
