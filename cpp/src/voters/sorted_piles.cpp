#include "voters/sorted_piles.hpp"

#include <algorithm>

#include "support/compensated_sum.hpp"
#include "support/parallel.hpp"

namespace nearvote {

std::size_t make_steps(std::span<Step> shares) {
  std::ranges::sort(shares, {}, &Step::target);
  CompensatedSum up_to;
  std::size_t count = 0;
  for (const auto [target, share] : shares) {
    up_to += share;
    if (count == 0 || shares[count - 1].target != target) ++count;
    shares[count - 1] = {target, up_to.value()};
  }
  return count;
}

SortedPiles::SortedPiles(const Electorate& electorate, const Execution& execution)
    : voter_count_(electorate.voter_count()),
      target_count_(electorate.outcomes().task.targets_per_row()) {
  if (!electorate.merges_rows()) return;
  starts_.push_back(0);
  const std::size_t cells = electorate.index().row_count() / voter_count_ * target_count_;
  serial_ranges(voter_count_, cells, execution, [&](std::size_t begin, std::size_t end) {
    for (auto voter = static_cast<std::uint32_t>(begin); voter < end; ++voter) {
      for (std::size_t target = 0; target < target_count_; ++target) {
        if (electorate.rows_of(voter).size() > 1) add_pile(electorate, voter, target);
        starts_.push_back(steps_.size());
      }
    }
  });
}

void SortedPiles::add_pile(const Electorate& electorate, std::uint32_t voter, std::size_t target) {
  const std::size_t start = steps_.size();
  for (const std::uint32_t number : electorate.rows_of(voter)) {
    const VoterRow row = electorate.row_of(voter, number);
    if (row.mass > 0) steps_.push_back({row.targets[target], row.mass / electorate.mass(voter)});
  }
  steps_.resize(start + make_steps(std::span(steps_).subspan(start)));
}

}  // namespace nearvote
