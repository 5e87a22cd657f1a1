#include "nearvote/vote.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "consumers/vote_options.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

// A tally is one thread's count of a vote. Its cost follows the voters, however many classes there
// are.
class Tally {
 public:
  Tally(const Outcomes& outcomes, const Rule& rule, const VoteOptions& options)
      : labels_(outcomes.labels.data()),
        rule_(&rule),
        options_(options),
        ticks_per_weight_(std::ldexp(1.0, 60 - std::ilogb(rule.absolute_total()))),
        weight_per_tick_(1 / ticks_per_weight_),
        ticks_(outcomes.task.width(), 0) {}

  void count(std::size_t query, const Neighborhood& near) {
    const std::span<const double> weights = rule_->weigh(query, near, scratch_);
    cast(near, weights);
    const std::size_t most = std::min(ticks_.size(), weights.size());
    if (scores_.size() < most) scores_.resize(most);
    scored_ = 0;
    best_ = total_ = 0;
    if (ticks_.size() <= weights.size()) {
      for (std::size_t label = 0; label < ticks_.size(); ++label) collect(label);
    } else {
      for (std::size_t i = 0; i < weights.size(); ++i) collect(label(near, i));
    }
  }

  // Whether the leader wins however another `weight` is cast.
  bool is_settled(double weight, double heaviest_class) const {
    const double threat = (weight + 2 * kVoteTolerance) * heaviest_class;
    const auto is_contender = [&](const Score& score) { return score.value + threat >= best_; };
    return best_ > threat && std::ranges::count_if(scores(), is_contender) == 1;
  }

  std::int32_t winner(const Neighborhood& near) {
    std::size_t lowest = total_ > 0 ? ticks_.size() : first_eligible_class(options_);
    std::size_t leaders = 0;
    for (const Score& score : scores()) {
      const bool is_leader = leads(score);
      leaders += is_leader ? 1 : 0;
      lowest = std::min(lowest, is_leader ? score.label : lowest);
    }
    const bool asks_nearest = leaders > 1 && options_.ties == VoteTies::nearest;
    return static_cast<std::int32_t>(asks_nearest ? nearest_leader(near) : lowest);
  }

  void write_probabilities(std::span<double> row) const {
    std::ranges::fill(row, 0.0);
    if (total_ <= 0) share_among_eligible(row);
    for (const Score& score : scores()) {
      if (score.value > 0) row[score.label] = (leads(score) ? best_ : score.value) / total_;
    }
  }

 private:
  struct Score {
    std::size_t label;
    double value;
  };

  std::size_t label(const Neighborhood& near, std::size_t i) const {
    return static_cast<std::size_t>(labels_[near.voters[i]]);
  }
  std::span<const Score> scores() const { return std::span(scores_).first(scored_); }
  bool leads(const Score& score) const {
    return score.value > 0 && score.value >= best_ - kVoteTolerance * total_;
  }

  void share_among_eligible(std::span<double> row) const {
    const auto eligible = std::ssize(row) - std::ranges::count(options_.class_weights, 0.0);
    for (std::size_t label = 0; label < row.size(); ++label) {
      if (weight_of_class(options_, label) > 0) row[label] = 1 / static_cast<double>(eligible);
    }
  }

  // Integer sums do not depend on their order and do not drift at large k.
  void cast(const Neighborhood& near, std::span<const double> weights) {
    const auto ticks_of = [&, unit = ticks_per_weight_](std::size_t i) {
      return static_cast<std::int64_t>(weights[i] * unit);
    };
    if (ticks_.size() != 2) {
      for (std::size_t i = 0; i < weights.size(); ++i) ticks_[label(near, i)] += ticks_of(i);
      return;
    }
    // With only two sums in memory, each addition would wait for the one before.
    std::int64_t both = 0;
    std::int64_t second = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      both += ticks_of(i);
      second += ticks_of(i) * static_cast<std::int64_t>(label(near, i));
    }
    ticks_[0] = both - second;
    ticks_[1] = second;
  }

  // Moves a class's count into the scores and clears it, so that a second visit adds nothing.
  void collect(std::size_t label) {
    double value = static_cast<double>(std::max<std::int64_t>(ticks_[label], 0)) * weight_per_tick_;
    ticks_[label] = 0;
    if (!options_.class_weights.empty()) value *= options_.class_weights[label];
    scores_[scored_] = {label, value};
    scored_ += value > 0 ? 1 : 0;
    best_ = std::max(best_, value);
    total_ += value;
  }

  std::size_t nearest_leader(const Neighborhood& near) {
    for (const Score& score : scores()) ticks_[score.label] = leads(score) ? 1 : 0;
    const std::size_t none = ticks_.size();
    std::size_t found = none;
    for (std::size_t i = 0; i < near.voters.size(); ++i) {
      if (found != none && !(near.tied && near.tied[i])) break;
      if (ticks_[label(near, i)] != 0) found = std::min(found, label(near, i));
    }
    for (const Score& score : scores()) ticks_[score.label] = 0;
    return found;
  }

  const std::int32_t* labels_;
  const Rule* rule_;
  VoteOptions options_;
  double ticks_per_weight_;
  double weight_per_tick_;
  Buffer<std::int64_t> ticks_;  // by class; all 0 between votes
  Buffer<Score> scores_;
  std::size_t scored_ = 0;
  double best_ = 0;
  double total_ = 0;
  Buffer<double> scratch_;
};

// The ranks that settle most votes, where a long tail makes a short first search worthwhile.
std::size_t deciding_ranks(const Rule& rule) {
  constexpr double kTailWeight = 0.02;
  if (rule.is_signed() || !rule.is_shared() || rule.distance_power() != 0) return rule.ranks();
  const std::size_t half = rule.ranks() / 2;
  if (rule.weight_up_to(half) < 1 - kTailWeight) return rule.ranks();
  std::size_t ranks = 1;
  while (rule.weight_up_to(ranks) < 1 - kTailWeight) ++ranks;
  return ranks;
}

// Dissent weighs most if it takes the heaviest of the first `ranks` ranks and all the later ones.
// Where distances or signs bear on the weights, only a unanimous vote is safe.
Landslide landslide_for(const Rule& rule, std::size_t ranks, const VoteOptions& options,
                        std::span<std::int32_t> classes) {
  constexpr double kBelowHalf = 0.5 - 1e-6;
  if (!options.class_weights.empty() || !rule.is_shared()) return {};
  const auto declare = [classes](std::size_t query, std::int32_t label) { classes[query] = label; };
  if (rule.is_signed() || rule.distance_power() != 0) return {0, declare};
  const std::span<const double> weights = rule.weights().first(ranks);
  if (!std::ranges::is_sorted(weights, std::greater())) return {0, declare};
  const double tail = 1 - rule.weight_up_to(ranks);
  std::size_t dissent = 0;
  while (rule.weight_up_to(dissent + 1) + tail < kBelowHalf) ++dissent;
  return {dissent, declare};
}

}  // namespace

void predict_classes(const NeighborhoodSource& source, const Rule& rule, const VoteOptions& options,
                     std::span<std::int32_t> classes) {
  constexpr std::int32_t kUnsettled = -1;
  require_valid(options, source.outcomes());
  require(classes.size() == source.size(), "The output must hold one class per query.");
  Request request = rule.request_for(source);

  std::vector<std::size_t> unsettled;
  if (const std::size_t head = deciding_ranks(rule); head < rule.ranks()) {
    const double tail = 1 - rule.weight_up_to(head);
    const double heaviest =
        options.class_weights.empty() ? 1 : std::ranges::max(options.class_weights);
    const Request first{.ranks = head, .landslide = landslide_for(rule, head, options, classes)};
    source.visit(first, [&]() -> Consumer {
      return [&, tally = Tally(source.outcomes(), rule, options)](
                 std::size_t query, const Neighborhood& near) mutable {
        tally.count(query, near);
        classes[query] = tally.is_settled(tail, heaviest) ? tally.winner(near) : kUnsettled;
      };
    });
    for (std::size_t query = 0; query < classes.size(); ++query) {
      if (classes[query] == kUnsettled) unsettled.push_back(query);
    }
    if (unsettled.empty()) return;
    request.only = unsettled;
  } else {
    request.landslide = landslide_for(rule, rule.ranks(), options, classes);
  }
  source.visit(request, [&]() -> Consumer {
    return [&, tally = Tally(source.outcomes(), rule, options)](std::size_t query,
                                                                const Neighborhood& near) mutable {
      tally.count(query, near);
      classes[query] = tally.winner(near);
    };
  });
}

void predict_probabilities(const NeighborhoodSource& source, const Rule& rule,
                           const VoteOptions& options, std::span<double> probabilities) {
  require_valid(options, source.outcomes());
  const std::size_t width = source.outcomes().task.width();
  require(probabilities.size() == source.size() * width,
          "The output must hold one value per query and class.");
  Request request = rule.request_for(source);
  if (options.class_weights.empty()) {
    // A unanimous vote gives its class everything, in any order and under any weights.
    request.landslide.declare = [&](std::size_t query, std::int32_t label) {
      const std::span<double> row = probabilities.subspan(query * width, width);
      std::ranges::fill(row, 0.0);
      row[static_cast<std::size_t>(label)] = 1;
    };
  }
  source.visit(request, [&]() -> Consumer {
    return [&, tally = Tally(source.outcomes(), rule, options)](std::size_t query,
                                                                const Neighborhood& near) mutable {
      tally.count(query, near);
      tally.write_probabilities(probabilities.subspan(query * width, width));
    };
  });
}

}  // namespace nearvote
