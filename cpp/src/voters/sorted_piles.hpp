#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "nearvote/electorate.hpp"

namespace nearvote {

// A step is a place where a distribution function rises: a target, and the share at or below it.
struct Step {
  double target;
  double share;
};

// Turns targets with positive shares into the steps of their distribution, and counts those.
std::size_t make_steps(std::span<Step> shares);

// Sorted piles hold the distribution of each target within each voter of several rows, so that a
// quantile can be found without reading them all. A row that is held out changes its voter into a
// stand-in, which is not covered.
class SortedPiles {
 public:
  SortedPiles(const Electorate& electorate, const Execution& execution);

  bool covers(std::uint32_t voter) const { return voter < voter_count_; }
  // The steps rise to 1. There are none for a voter of one row, whose outcome says it all.
  std::span<const Step> steps(std::uint32_t voter, std::size_t target) const {
    if (starts_.empty()) return {};
    const std::size_t cell = voter * target_count_ + target;
    return std::span(steps_).subspan(starts_[cell], starts_[cell + 1] - starts_[cell]);
  }

 private:
  void add_pile(const Electorate& electorate, std::uint32_t voter, std::size_t target);

  std::size_t voter_count_;
  std::size_t target_count_;
  std::vector<std::size_t> starts_;  // by voter and target; empty where no rows are merged
  std::vector<Step> steps_;
};

}  // namespace nearvote
