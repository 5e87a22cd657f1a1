#include "nearvote/tuning.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "consumers/panel.hpp"
#include "consumers/vote_options.hpp"

namespace nearvote {
namespace {

struct Contest {
  const Outcomes* outcomes;
  std::vector<Panel> panels;
  std::span<const Rule* const> rules;
  Cases cases;
  Loss loss;
  VoteOptions options;
};

void add_scaled(std::span<double> sums, std::span<const double> values, double factor) {
  for (std::size_t i = 0; i < values.size(); ++i) sums[i] += factor * values[i];
}

// One thread's scoring. `sums_` has a row for each class met (or each target) and a column for each
// rule of the panel at hand.
class Judge {
 public:
  Judge(const Contest& contest, std::span<double> fold_losses)
      : contest_(&contest),
        outcomes_(contest.outcomes),
        fold_losses_(fold_losses),
        row_of_class_(outcomes_->class_count, kNotMet) {}

  void operator()(std::size_t query, const Neighborhood& near) {
    query_ = query;
    const Cases& cases = contest_->cases;
    const bool classifies = outcomes_->class_count > 0;
    if (classifies) list_classes(near);
    const auto fold = fold_losses_.subspan(query % cases.folds * contest_->rules.size());
    for (const Panel& panel : contest_->panels) {
      width_ = panel.members().size();
      totals_.assign(width_, 0.0);
      losses_.assign(width_, 0.0);
      if (classifies) {
        score_classes(panel, near, cases.labels[query]);
      } else {
        score_targets(panel, near, cases.targets.subspan(query * outcomes_->target_count));
      }
      for (std::size_t i = 0; i < width_; ++i) {
        fold[panel.members()[i]] += cases.weights[query] * losses_[i];
      }
    }
  }

 private:
  static constexpr std::size_t kNotMet = std::numeric_limits<std::size_t>::max();

  std::span<double> sums(std::size_t row) { return {&sums_[row * width_], width_}; }
  std::size_t label_of(std::uint32_t voter) const {
    return static_cast<std::size_t>(outcomes_->labels[voter]);
  }

  // Lists the classes met in the order in which they win a tied vote.
  void list_classes(const Neighborhood& near) {
    for (const std::size_t label : classes_) row_of_class_[label] = kNotMet;
    classes_.clear();
    near.for_each_group([&](std::size_t begin, std::size_t end, double, double) {
      const auto known = std::ssize(classes_);
      for (const std::uint32_t voter : near.voters.subspan(begin, end - begin)) {
        const std::size_t label = label_of(voter);
        if (std::exchange(row_of_class_[label], 0) == kNotMet) classes_.push_back(label);
      }
      if (std::ssize(classes_) > known + 1) std::sort(classes_.begin() + known, classes_.end());
    });
    if (contest_->options.ties == VoteTies::first) std::ranges::sort(classes_);
    for (std::size_t row = 0; row < classes_.size(); ++row) row_of_class_[classes_[row]] = row;
  }

  // Calls cast(voter, each rule's weight per unit of mass, the voter's multiple of it).
  template <class Cast>
  void cast_votes(const Panel& panel, const Neighborhood& near, Cast cast) {
    if (const Rule& rule = *contest_->rules[panel.members()[0]]; !rule.is_shared()) {
      static constexpr double kWhole = 1;
      const auto weights = rule.weigh(query_, near, voter_weights_);
      for (std::size_t i = 0; i < weights.size(); ++i)
        cast(near.voters[i], {&kWhole, 1}, weights[i]);
      return;
    }
    const auto factor_of = [&near, power = panel.distance_power()](std::size_t i) {
      return power == 0 ? 1 : distance_factor(near.distances[i], near.distances[0], power);
    };
    if (!near.masses && !near.tied) {
      const std::size_t ranks = std::min(near.voters.size(), panel.ranks());
      for (std::size_t i = 0; i < ranks; ++i) cast(near.voters[i], panel.row(i), factor_of(i));
      return;
    }
    near.for_each_group([&](std::size_t begin, std::size_t end, double before, double mass) {
      const auto weights = panel.mean_weights(before, mass, scratch_);
      const double factor = factor_of(begin);
      for (std::size_t i = begin; i < end; ++i) {
        cast(near.voters[i], weights, factor * near.mass(i));
      }
    });
  }

  void score_targets(const Panel& panel, const Neighborhood& near, std::span<const double> truth) {
    const std::size_t targets = outcomes_->target_count;
    sums_.assign(targets * width_, 0.0);
    cast_votes(panel, near, [&](std::size_t voter, std::span<const double> weights, double factor) {
      add_scaled(totals_, weights, factor);
      for (std::size_t j = 0; j < targets; ++j) {
        add_scaled(sums(j), weights, factor * (outcomes_->targets[voter * targets + j] - truth[j]));
      }
    });
    for (std::size_t j = 0; j < targets; ++j) {
      for (std::size_t i = 0; i < width_; ++i) {
        const double error = std::abs(sums(j)[i] / totals_[i]);
        const double loss = contest_->loss == Loss::squared_error ? error * error : error;
        losses_[i] += loss / static_cast<double>(targets);
      }
    }
  }

  void score_classes(const Panel& panel, const Neighborhood& near, std::int32_t truth) {
    // The last row stays 0, and stands for a true class that was not met.
    sums_.assign((classes_.size() + 1) * width_, 0.0);
    cast_votes(panel, near,
               [&](std::uint32_t voter, std::span<const double> weights, double factor) {
                 add_scaled(sums(row_of_class_[label_of(voter)]), weights, factor);
               });
    normalize_scores();
    const std::size_t true_row =
        std::min(row_of_class_[static_cast<std::size_t>(truth)], classes_.size());
    const std::span<const double> of_truth = sums(true_row);
    if (contest_->loss == Loss::brier) {
      for (std::size_t row = 0; row < classes_.size(); ++row) {
        if (row == true_row) continue;
        for (std::size_t i = 0; i < width_; ++i) losses_[i] += sums(row)[i] * sums(row)[i];
      }
      for (std::size_t i = 0; i < width_; ++i) losses_[i] += (1 - of_truth[i]) * (1 - of_truth[i]);
    } else if (contest_->loss == Loss::log_loss) {
      for (std::size_t i = 0; i < width_; ++i) {
        losses_[i] = -std::log(std::max(of_truth[i], std::numeric_limits<double>::epsilon()));
      }
    } else {
      for (std::size_t i = 0; i < width_; ++i) losses_[i] = winning_row(i) == true_row ? 0 : 1;
    }
  }

  void normalize_scores() {
    const std::span<const double> class_weights = contest_->options.class_weights;
    for (std::size_t row = 0; row < classes_.size(); ++row) {
      const double class_weight = class_weights.empty() ? 1 : class_weights[classes_[row]];
      for (double& score : sums(row)) score = std::max(score, 0.0) * class_weight;
      add_scaled(totals_, sums(row), 1);
    }
    for (double& total : totals_) total = 1 / std::max(total, std::numeric_limits<double>::min());
    for (std::size_t row = 0; row < classes_.size(); ++row) {
      for (std::size_t i = 0; i < width_; ++i) sums(row)[i] *= totals_[i];
    }
  }

  std::size_t winning_row(std::size_t rule) {
    double best = 0;
    for (std::size_t row = 0; row < classes_.size(); ++row) best = std::max(best, sums(row)[rule]);
    std::size_t row = 0;
    while (sums(row)[rule] < best - kVoteTolerance) ++row;
    return row;
  }

  const Contest* contest_;
  const Outcomes* outcomes_;
  std::span<double> fold_losses_;
  std::vector<std::size_t> row_of_class_;
  std::vector<std::size_t> classes_;
  std::size_t query_ = 0;
  std::size_t width_ = 0;
  std::vector<double> sums_;
  std::vector<double> totals_;
  std::vector<double> losses_;
  std::vector<double> scratch_;
  Buffer<double> voter_weights_;
};

void require_valid(const Contest& contest, std::size_t queries) {
  const Cases& cases = contest.cases;
  const Outcomes& outcomes = *contest.outcomes;
  require(cases.weights.size() == queries, "There must be one weight per case.");
  require(cases.folds > 0 && cases.folds <= kMaxRows, "The number of folds is out of range.");
  if (contest.loss == Loss::squared_error || contest.loss == Loss::absolute_error) {
    require(outcomes.target_count > 0 && cases.targets.size() == queries * outcomes.target_count,
            "This loss needs the targets of every case.");
    return;
  }
  require_valid(contest.options, outcomes);
  require(cases.labels.size() == queries, "This loss needs the label of every case.");
  for (const std::int32_t label : cases.labels) {
    require(label >= 0 && std::cmp_less(label, outcomes.class_count),
            "A label is not one of the classes.");
  }
}

}  // namespace

std::vector<double> score_rules(const NeighborhoodSource& source,
                                std::span<const Rule* const> rules, const Cases& cases, Loss loss,
                                const VoteOptions& options) {
  Contest contest{&source.outcomes(), {}, rules, cases, loss, options};
  require_valid(contest, source.size());

  Request request;
  std::map<double, std::vector<std::size_t>> members_by_power;
  for (std::size_t i = 0; i < rules.size(); ++i) {
    require(rules[i] != nullptr, "A rule is missing.");
    require(rules[i]->is_shared() || rules.size() == 1, "A rule by query must be scored alone.");
    const Request own = rules[i]->request_for(source);
    members_by_power[rules[i]->distance_power()].push_back(i);
    request.ranks = std::max(request.ranks, own.ranks);
    request.distances = request.distances || own.distances;
  }
  for (auto& [power, members] : members_by_power) {
    contest.panels.emplace_back(rules, std::move(members));
  }

  std::vector<double> losses(cases.folds * rules.size(), 0.0);
  std::mutex mutex;
  std::list<std::vector<double>> losses_by_thread;
  source.visit(request, [&]() -> Consumer {
    const std::scoped_lock lock(mutex);
    return Judge(contest, losses_by_thread.emplace_back(losses.size(), 0.0));
  });
  for (const auto& part : losses_by_thread) add_scaled(losses, part, 1);
  return losses;
}

}  // namespace nearvote
