#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "nearvote/electorate.hpp"

namespace nearvote {

// A landslide screen finds the winner from a query's candidates in any order, where one class has
// nearly all of them. Candidates that turn out not to be neighbours can only add to the dissent
// that it sees.
class LandslideScreen {
 public:
  LandslideScreen(const Electorate& electorate, const Request& request)
      : electorate_(&electorate),
        labels_(electorate.outcomes().labels.data()),
        ranks_(static_cast<double>(request.ranks)),
        tolerated_(static_cast<double>(request.landslide.dissent)) {}

  static constexpr std::int32_t kNoWinner = -1;

  std::int32_t winner(std::span<const std::uint32_t> points) const {
    std::int32_t label = labels_[points[0]];
    const auto dissents = [&](std::uint32_t point) { return labels_[point] != label; };
    // Where no dissent is tolerated, most votes show some within their first few points.
    if (tolerated_ == 0 && std::ranges::any_of(points, dissents)) return kNoWinner;
    Split split = split_over(label, points);
    if (split.dissent > tolerated_) {
      if (split.assent > tolerated_) return kNoWinner;
      const auto other = std::ranges::find_if(points, dissents);
      if (other == points.end()) return kNoWinner;
      label = labels_[*other];
      const bool is_binary = electorate_->outcomes().task.width() == 2;
      split = is_binary ? Split{split.dissent, split.assent} : split_over(label, points);
    }
    const bool fills_the_ranks = split.assent + split.dissent >= ranks_;
    return fills_the_ranks && split.dissent <= tolerated_ ? label : kNoWinner;
  }

 private:
  // The mass of one class, and of all the others.
  struct Split {
    double assent = 0;
    double dissent = 0;
  };

  Split split_over(std::int32_t label, std::span<const std::uint32_t> points) const {
    if (electorate_->turnout_of(points) == Turnout::one_row) {
      std::uint32_t others = 0;
      for (const std::uint32_t point : points) others += labels_[point] != label ? 1 : 0;
      return {static_cast<double>(points.size() - others), static_cast<double>(others)};
    }
    Split split;
    for (const std::uint32_t point : points) {
      electorate_->for_each_voter(point, [&](std::uint32_t voter) {
        const double mass = electorate_->mass(voter);
        const double against = mass * static_cast<double>(labels_[voter] != label);
        split.dissent += against;
        split.assent += mass - against;
      });
    }
    return split;
  }

  const Electorate* electorate_;
  const std::int32_t* labels_;
  double ranks_;
  double tolerated_;
};

}  // namespace nearvote
