#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "learning/kernels.hpp"
#include "nearvote/buffer.hpp"
#include "nearvote/learning.hpp"

namespace nearvote {

// A soft vote is the loss that training lowers. The rows of a batch vote for each other with weight
// mass x exp(-distance). The loss is the mean log loss of those votes for classes, and half the
// logarithm of their mean squared error for targets.
class SoftVote {
 public:
  // `dimensions` is a multiple of kLayerStep.
  SoftVote(const LocatedRows& data, std::size_t dimensions);

  // Every row votes and is voted on. Writes the loss's gradient by `points`, which are rows x
  // dimensions.
  double differentiate(std::span<const std::uint32_t> rows, const float* points, float* gradient);

  // The first `scored` rows are voted on, and all vote. Returns the mean squared error for targets.
  double validate(std::span<const std::uint32_t> rows, std::size_t scored, const float* points);

 private:
  void gather(std::span<const std::uint32_t> rows, const float* points);
  Panel panel_at(std::size_t first, float* values) const;
  void weigh(const Panel& panel);
  void add_own_votes(std::span<const std::uint32_t> scored);
  double score_classes(std::span<const std::uint32_t> scored);
  double score_targets(std::span<const std::uint32_t> scored);
  void pull(const Panel& panel);

  const LocatedRows& data_;
  const LearningKernels& kernels_ = learning_kernels();
  std::size_t dimensions_;
  std::size_t target_count_;
  // The batch is padded with rows of no mass to `padded_`, a whole number of panels.
  std::size_t rows_ = 0;
  std::size_t padded_ = 0;

  std::vector<float> masses_;
  std::vector<std::int32_t> classes_, groups_;
  std::vector<float> squared_norms_;
  Buffer<float> points_;          // padded x dimensions, centred
  Buffer<float> points_by_axis_;  // dimensions x padded, times -2
  Buffer<float> pairs_;           // the panels, one after another
  Buffer<float> scratch_panel_;
  std::vector<float> totals_, agreeing_, if_same_, if_other_, pull_sums_;
  Buffer<float> pulled_points_;  // dimensions x padded
  // For targets, a pair's slope is a dot product of two rows' factors. Each row has
  // (mass x targets, mass) as a voter, and (slope by target, constant) as a query.
  Buffer<float> voter_then_query_;  // 2 (targets + 1) x padded
  Buffer<float> query_then_voter_;
  Buffer<float> target_sums_;  // targets x padded
};

}  // namespace nearvote
