#include "consumers/distribution.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "nearvote/vote.hpp"

namespace nearvote {
namespace {

constexpr std::size_t kFew = 24;
constexpr std::size_t kBuckets = 32;

// Two at a time, which every instruction set can do.
using Pair [[gnu::vector_size(16)]] = double;

// A binary search without a branch that depends on the targets. There must be a step.
std::size_t count_up_to(std::span<const Step> steps, double target) {
  std::size_t first = 0;
  for (std::size_t size = steps.size(); size > 1; size -= size / 2) {
    first += steps[first + size / 2].target <= target ? size / 2 : 0;
  }
  return first + (steps[first].target <= target ? 1 : 0);
}

std::pair<double, double> range_of(std::span<const double> values) {
  Pair least = values.back() - Pair{};
  Pair greatest = least;
  for (std::size_t i = 0; i + 1 < values.size(); i += 2) {
    const Pair pair{values[i], values[i + 1]};
    least = pair < least ? pair : least;
    greatest = pair > greatest ? pair : greatest;
  }
  return {std::min(least[0], least[1]), std::max(greatest[0], greatest[1])};
}

}  // namespace

// A share that is never reached asks for the greatest target.
Distribution::Distribution(std::span<const double> levels) {
  for (const double level : levels) {
    levels_.push_back({level == 1 ? HUGE_VAL : level - kVoteTolerance, levels_.size()});
  }
  std::ranges::sort(levels_, {}, &Level::share);
}

void Distribution::reserve(std::size_t size) {
  if (size <= targets_.size()) return;
  targets_.resize(2 * size);
  shares_.resize(2 * size);
  buckets_.resize(2 * size);
}

void Distribution::write_quantiles(std::span<double> out) {
  if (!is_mostly_piled()) {
    unpack_piles();
    select(0, size_, 0, levels_, out);
    return;
  }
  loose_steps_.resize(size_);
  for (std::size_t i = 0; i < size_; ++i) loose_steps_[i] = {targets_[i], shares_[i]};
  if (size_ > 0) add(std::span(loose_steps_).first(make_steps(loose_steps_)), 1);
  for (const Level& level : levels_) out[level.place] = search_piles(level.share);
}

// Whether it is cheaper to sort the loose targets and search the piles than to read every step.
bool Distribution::is_mostly_piled() const {
  constexpr std::size_t kStepsPerSort = 8;
  constexpr std::size_t kStepsPerSearch = 24;
  std::size_t steps = 0;
  for (const Pile& pile : piles_) steps += pile.steps.size();
  return steps > kStepsPerSort * size_ + kStepsPerSearch * piles_.size() * levels_.size();
}

void Distribution::unpack_piles() {
  for (const Pile& pile : piles_) {
    double below = 0;
    for (const auto [target, up_to] : pile.steps) {
      add(target, pile.share * (up_to - std::exchange(below, up_to)));
    }
  }
}

// The quantiles are among the targets from `begin` to `end`, and a share of `below` lies below all
// of those. A histogram tells which bucket each is in, and only those buckets are looked into.
void Distribution::select(std::size_t begin, std::size_t end, double below,
                          std::span<const Level> levels, std::span<double> out) {
  if (end - begin <= kFew) {
    select_among_few(begin, end, below, levels, out);
    return;
  }
  const auto [least, greatest] = range_of(std::span(targets_).subspan(begin, end - begin));
  if (least == greatest) {
    for (const Level& level : levels) out[level.place] = least;
    return;
  }
  reserve(2 * end - begin);
  // The least and the greatest target fall in the first and the last bucket, however close they
  // are.
  for (std::size_t i = begin; i < end; ++i) {
    buckets_[i] = static_cast<std::int32_t>((targets_[i] - least) / (greatest - least) *
                                            (static_cast<double>(kBuckets) - 0.5));
  }
  std::array<double, kBuckets> in_bucket{};
  for (std::size_t i = begin; i < end; ++i) {
    in_bucket[static_cast<std::size_t>(buckets_[i])] += shares_[i];
  }
  for (std::size_t bucket = 0; !levels.empty(); below += in_bucket[bucket++]) {
    std::size_t count = bucket + 1 == kBuckets ? levels.size() : 0;
    while (count < levels.size() && levels[count].share <= below + in_bucket[bucket]) ++count;
    if (count == 0) continue;
    std::size_t subset_end = end;
    for (std::size_t i = begin; i < end; ++i) {
      targets_[subset_end] = targets_[i];
      shares_[subset_end] = shares_[i];
      subset_end += std::cmp_equal(buckets_[i], bucket) ? 1 : 0;
    }
    select(end, subset_end, below, levels.first(count), out);
    levels = levels.subspan(count);
  }
}

// Compares every target with every other, which takes no unpredictable branch.
void Distribution::select_among_few(std::size_t begin, std::size_t end, double below,
                                    std::span<const Level> levels, std::span<double> out) const {
  const std::size_t pairs = (end - begin + 1) / 2;
  std::array<Pair, kFew / 2> targets;
  std::array<Pair, kFew / 2> up_to;
  for (std::size_t i = 0; i < pairs; ++i) {
    targets[i] = Pair{targets_[begin + 2 * i], targets_[std::min(begin + 2 * i + 1, end - 1)]};
    Pair sum{};
    for (std::size_t j = begin; j < end; ++j) {
      sum += targets_[j] <= targets[i] ? shares_[j] - Pair{} : Pair{};
    }
    up_to[i] = below + sum;
  }
  const Pair greatest = range_of(std::span(targets_).subspan(begin, end - begin)).second - Pair{};
  for (const Level& level : levels) {
    Pair least = greatest;
    for (std::size_t i = 0; i < pairs; ++i) {
      const Pair enough = up_to[i] >= level.share ? targets[i] : greatest;
      least = enough < least ? enough : least;
    }
    out[level.place] = std::min(least[0], least[1]);
  }
}

// Bisects all the piles at once, each time at the middle of the one with the most steps left.
double Distribution::search_piles(double share) {
  open_piles_ = piles_;
  cuts_.resize(piles_.size());
  double quantile = -HUGE_VAL;
  for (const Pile& pile : piles_) quantile = std::max(quantile, pile.steps.back().target);
  const auto size_of = [](const Pile& pile) { return pile.steps.size(); };
  double below_in_closed = 0;
  while (!open_piles_.empty()) {
    const auto longest = std::ranges::max_element(open_piles_, {}, size_of)->steps;
    const double pivot = longest[longest.size() / 2].target;
    double up_to_pivot = below_in_closed;
    for (std::size_t i = 0; i < open_piles_.size(); ++i) {
      const Pile& pile = open_piles_[i];
      cuts_[i] = count_up_to(pile.steps, pivot);
      up_to_pivot += pile.share * (cuts_[i] > 0 ? pile.steps[cuts_[i] - 1].share : pile.below);
    }
    const bool is_enough = up_to_pivot >= share;
    if (is_enough) quantile = pivot;
    std::size_t open = 0;
    for (std::size_t i = 0; i < open_piles_.size(); ++i) {
      Pile pile = open_piles_[i];
      const std::size_t cut = cuts_[i];
      if (is_enough) {
        pile.steps =
            pile.steps.first(cut > 0 && pile.steps[cut - 1].target == pivot ? cut - 1 : cut);
      } else if (cut > 0) {
        pile = {pile.steps.subspan(cut), pile.share, pile.steps[cut - 1].share};
      }
      open_piles_[open] = pile;
      open += pile.steps.empty() ? 0 : 1;
      below_in_closed += pile.steps.empty() ? pile.share * pile.below : 0;
    }
    open_piles_.resize(open);
  }
  return quantile;
}

}  // namespace nearvote
