#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "consumers/rule_table.hpp"
#include "consumers/vote_options.hpp"

namespace nearvote {

// Rule votes are the answers to one query under all the rules of a table, in one thread's scratch
// memory. They have a row for each class met, or for each target, and a column for each rule.
class RuleVotes {
 public:
  RuleVotes(const Outcomes& outcomes, const VoteOptions& options)
      : outcomes_(&outcomes),
        options_(options),
        may_be_empty_(std::ranges::count(options.class_weights, 0.0) > 0),
        row_of_class_(outcomes.task.classifies() ? outcomes.task.width() : 0, kNotMet) {}

  // Call it once for a query, before the counts.
  void begin(std::size_t query, const Neighborhood& near) {
    query_ = query;
    near_ = &near;
    if (outcomes_->task.classifies()) list_classes();
  }

  // Row j becomes the weighted mean of target j, less origin[j].
  void count_targets(const RuleTable& table, std::span<const double> origin) {
    const std::size_t targets = outcomes_->task.width();
    clear(table, targets);
    cast(table, [&](std::size_t voter, std::span<const double> weights, double factor) {
      add_scaled(totals_, weights, factor);
      for (std::size_t j = 0; j < targets; ++j) {
        add_scaled(row(j), weights, factor * (outcomes_->targets[voter * targets + j] - origin[j]));
      }
    });
    divide_by_totals(targets);
  }

  // Row i becomes the share of classes()[i]. One more row, of zeros, stands for every other class.
  void count_classes(const RuleTable& table) {
    clear(table, classes_.size() + 1);
    cast(table, [&](std::uint32_t voter, std::span<const double> weights, double factor) {
      add_scaled(row(row_of_class_[label_of(voter)]), weights, factor);
    });
    for (std::size_t i = 0; i < classes_.size(); ++i) {
      const double class_weight = weight_of_class(options_, classes_[i]);
      for (double& score : row(i)) score = std::max(score, 0.0) * class_weight;
      add_scaled(totals_, row(i), 1);
    }
    if (may_be_empty_) share_empty_votes();
    divide_by_totals(classes_.size());
  }

  std::span<double> row(std::size_t i) { return {&sums_[i * rules_], rules_}; }
  // The classes with a row, in the order in which they win a tied vote.
  std::span<const std::size_t> classes() const { return classes_; }
  std::size_t row_of(std::size_t label) const {
    return std::min(row_of_class_[label], classes_.size());
  }

  std::size_t winner(std::size_t rule) {
    if (classes_.empty() || (may_be_empty_ && is_empty_[rule])) {
      return first_eligible_class(options_);
    }
    double best = 0;
    for (std::size_t i = 0; i < classes_.size(); ++i) best = std::max(best, row(i)[rule]);
    std::size_t i = 0;
    while (row(i)[rule] < best - kVoteTolerance) ++i;
    return classes_[i];
  }

  static void add_scaled(std::span<double> sums, std::span<const double> values, double factor) {
    for (std::size_t i = 0; i < values.size(); ++i) sums[i] += factor * values[i];
  }

 private:
  static constexpr std::size_t kNotMet = std::numeric_limits<std::size_t>::max();

  std::size_t label_of(std::uint32_t voter) const {
    return static_cast<std::size_t>(outcomes_->labels[voter]);
  }

  void clear(const RuleTable& table, std::size_t rows) {
    rules_ = table.members().size();
    sums_.assign(rows * rules_, 0.0);
    totals_.assign(rules_, 0.0);
  }

  void divide_by_totals(std::size_t rows) {
    for (double& total : totals_) total = 1 / std::max(total, std::numeric_limits<double>::min());
    for (std::size_t i = 0; i < rows; ++i) {
      for (std::size_t rule = 0; rule < rules_; ++rule) row(i)[rule] *= totals_[rule];
    }
  }

  void list_classes() {
    for (const std::size_t label : classes_) row_of_class_[label] = kNotMet;
    classes_.clear();
    const auto meet = [&](std::size_t label) {
      if (std::exchange(row_of_class_[label], 0) == kNotMet) classes_.push_back(label);
    };
    near_->for_each_group([&](std::size_t begin, std::size_t end, double, double) {
      const auto known = std::ssize(classes_);
      for (std::size_t i = begin; i < end; ++i) meet(label_of(near_->voters[i]));
      if (std::ssize(classes_) > known + 1) std::sort(classes_.begin() + known, classes_.end());
    });
    for (std::size_t label = 0; may_be_empty_ && label < row_of_class_.size(); ++label) meet(label);
    if (options_.ties == VoteTies::first) std::ranges::sort(classes_);
    for (std::size_t i = 0; i < classes_.size(); ++i) row_of_class_[classes_[i]] = i;
  }

  // As in a prediction, the eligible classes share a vote in which no voter had any weight.
  void share_empty_votes() {
    is_empty_.resize(rules_);
    for (std::size_t rule = 0; rule < rules_; ++rule) {
      is_empty_[rule] = totals_[rule] == 0;
      for (std::size_t i = 0; is_empty_[rule] && i < classes_.size(); ++i) {
        row(i)[rule] = weight_of_class(options_, classes_[i]) > 0 ? 1 : 0;
        totals_[rule] += row(i)[rule];
      }
    }
  }

  // Calls add(voter, each rule's weight per unit of mass, the voter's multiple of it).
  template <class Add>
  void cast(const RuleTable& table, Add add) {
    const Neighborhood& near = *near_;
    if (const Rule& rule = table.longest(); !rule.is_shared()) {
      static constexpr double kWhole = 1;
      const auto weights = rule.weigh(query_, near, voter_weights_);
      for (std::size_t i = 0; i < weights.size(); ++i) {
        add(near.voters[i], {&kWhole, 1}, weights[i]);
      }
      return;
    }
    const double power = table.longest().distance_power();
    const double nearest =
        power == 0 || near.voters.empty() ? 0 : table.longest().nearest_distance(near);
    const auto factor_of = [&near, power, nearest](std::size_t i) {
      return power == 0 ? 1 : distance_factor(near.distances[i], nearest, power);
    };
    if (const std::size_t ranks = std::min(near.voters.size(), table.longest().ranks());
        !near.masses && !near.tied && ranks <= table.row_count()) {
      for (std::size_t i = 0; i < ranks; ++i) add(near.voters[i], table.row(i), factor_of(i));
      return;
    }
    near.for_each_group([&](std::size_t begin, std::size_t end, double before, double mass) {
      const auto weights = table.mean_weights(before, mass, scratch_);
      const double factor = factor_of(begin);
      for (std::size_t i = begin; i < end; ++i) add(near.voters[i], weights, factor * near.mass(i));
    });
  }

  const Outcomes* outcomes_;
  VoteOptions options_;
  bool may_be_empty_;
  std::vector<std::size_t> row_of_class_;
  std::vector<std::size_t> classes_;
  std::size_t query_ = 0;
  const Neighborhood* near_ = nullptr;
  std::size_t rules_ = 0;
  std::vector<double> sums_;
  std::vector<double> totals_;
  std::vector<bool> is_empty_;
  std::vector<double> scratch_;
  Buffer<double> voter_weights_;
};

}  // namespace nearvote
