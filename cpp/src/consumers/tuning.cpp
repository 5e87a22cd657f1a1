#include "nearvote/tuning.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "consumers/rule_votes.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

// Candidates are rules sorted into tables by their use of distances, with the one search that
// serves them all.
struct Candidates {
  Candidates(const NeighborhoodSource& source, std::span<const Rule* const> rules)
      : count(rules.size()) {
    std::map<std::pair<double, bool>, std::vector<std::size_t>> members_by_power;
    for (std::size_t i = 0; i < rules.size(); ++i) {
      require(rules[i] != nullptr, "A rule is missing.");
      require(rules[i]->is_shared() || rules.size() == 1, "A rule by query must be scored alone.");
      const Request own = rules[i]->request_for(source);
      members_by_power[{rules[i]->distance_power(), rules[i]->tempers_matches()}].push_back(i);
      request.ranks = std::max(request.ranks, own.ranks);
      request.distances = request.distances || own.distances;
    }
    for (auto& [power, members] : members_by_power) tables.emplace_back(rules, std::move(members));
  }

  std::size_t count;
  std::vector<RuleTable> tables;
  Request request;
};

// A scorer is one thread's consumer. It adds each query's losses to its own sums.
class Scorer {
 public:
  Scorer(const Candidates& candidates, const Outcomes& outcomes, const VoteOptions& options,
         const Truth& truth, Loss loss, std::span<double> sums)
      : candidates_(&candidates),
        task_(outcomes.task),
        truth_(&truth),
        loss_(loss),
        sums_(sums),
        votes_(outcomes, options) {}

  void operator()(std::size_t query, const Neighborhood& near) {
    votes_.begin(query, near);
    for (const RuleTable& table : candidates_->tables) {
      if (task_.classifies()) {
        score_classes(table, query);
      } else {
        score_targets(table, query);
      }
    }
  }

 private:
  // Adds loss_of(rule) for each rule of the table.
  template <class LossOf>
  void add(std::size_t measure, const RuleTable& table, std::size_t query, LossOf loss_of) {
    const std::size_t batch = truth_->batches.empty()
                                  ? query % truth_->batch_count
                                  : static_cast<std::size_t>(truth_->batches[query]);
    const auto sums = sums_.subspan((measure * truth_->batch_count + batch) * candidates_->count);
    const double weight = truth_->weights[query];
    const std::span<const std::size_t> members = table.members();
    for (std::size_t i = 0; i < members.size(); ++i) sums[members[i]] += weight * loss_of(i);
  }

  void score_targets(const RuleTable& table, std::size_t query) {
    votes_.count_targets(table, truth_->targets.subspan(query * task_.width()));
    for (std::size_t j = 0; j < task_.width(); ++j) {
      const std::span<const double> errors = votes_.row(j);
      add(j, table, query, [&](std::size_t i) {
        return loss_ == Loss::squared_error ? errors[i] * errors[i] : std::abs(errors[i]);
      });
    }
  }

  void score_classes(const RuleTable& table, std::size_t query) {
    votes_.count_classes(table);
    const auto label = static_cast<std::size_t>(truth_->labels[query]);
    const std::span<const double> right = votes_.row(votes_.row_of(label));
    if (loss_ == Loss::brier) {
      sum_squared_errors(votes_.row_of(label));
      add(0, table, query, [&](std::size_t i) { return squared_errors_[i]; });
    } else if (loss_ == Loss::log_loss) {
      add(0, table, query, [&](std::size_t i) {
        return -std::log(std::max(right[i], std::numeric_limits<double>::epsilon()));
      });
    } else {
      add(0, table, query, [&](std::size_t i) { return votes_.winner(i) == label ? 0 : 1; });
    }
    if (truth_->log_floors.empty()) return;
    const double floor = truth_->log_floors[label];
    add(1, table, query, [&](std::size_t i) {
      // Most votes are unanimous, and need no logarithm.
      return right[i] >= 1 ? 0 : -std::log((right[i] + floor) / (1 + floor));
    });
  }

  void sum_squared_errors(std::size_t true_row) {
    const std::span<const double> right = votes_.row(true_row);
    squared_errors_.resize(right.size());
    std::ranges::transform(right, squared_errors_.begin(),
                           [](double share) { return (1 - share) * (1 - share); });
    for (std::size_t row = 0; row < votes_.classes().size(); ++row) {
      if (row == true_row) continue;
      const std::span<const double> wrong = votes_.row(row);
      for (std::size_t i = 0; i < wrong.size(); ++i) squared_errors_[i] += wrong[i] * wrong[i];
    }
  }

  const Candidates* candidates_;
  Task task_;
  const Truth* truth_;
  Loss loss_;
  std::span<double> sums_;
  RuleVotes votes_;
  std::vector<double> squared_errors_;
};

bool all_below(std::span<const std::int32_t> values, std::size_t limit) {
  return std::ranges::all_of(
      values, [&](std::int32_t value) { return value >= 0 && std::cmp_less(value, limit); });
}

void require_valid(const Truth& truth, Loss loss, Task task, std::size_t queries) {
  require(truth.weights.size() == queries, "There must be one weight per query.");
  require(truth.batch_count > 0 && truth.batch_count <= kMaxRows,
          "The number of batches is out of range.");
  require(truth.batches.empty() ||
              (truth.batches.size() == queries && all_below(truth.batches, truth.batch_count)),
          "There must be one batch per query.");
  if (loss == Loss::squared_error || loss == Loss::absolute_error) {
    require(!task.classifies() && truth.targets.size() == queries * task.width(),
            "This loss needs the targets of every query.");
    return;
  }
  require(task.classifies() && truth.labels.size() == queries,
          "This loss needs the label of every query.");
  require(all_below(truth.labels, task.width()), "A label is not one of the classes.");
  require(truth.log_floors.empty() || truth.log_floors.size() == task.width(),
          "There must be one floor per class.");
}

}  // namespace

std::vector<double> score_rules(const NeighborhoodSource& source,
                                std::span<const Rule* const> rules, const Truth& truth, Loss loss,
                                const VoteOptions& options) {
  const Task task = source.outcomes().task;
  require_valid(truth, loss, task, source.size());
  if (task.classifies()) require_valid(options, source.outcomes());
  const Candidates candidates(source, rules);

  const std::size_t measures = !task.classifies() ? task.width() : truth.log_floors.empty() ? 1 : 2;
  std::vector<double> sums(measures * truth.batch_count * rules.size(), 0.0);
  std::mutex mutex;
  std::list<std::vector<double>> sums_by_thread;
  source.visit(candidates.request, [&]() -> Consumer {
    const std::scoped_lock lock(mutex);
    return Scorer(candidates, source.outcomes(), options, truth, loss,
                  sums_by_thread.emplace_back(sums.size(), 0.0));
  });
  for (const auto& part : sums_by_thread) RuleVotes::add_scaled(sums, part, 1);
  return sums;
}

void answer_under_rules(const NeighborhoodSource& source, std::span<const Rule* const> rules,
                        const VoteOptions& options, std::span<double> answers) {
  const Task task = source.outcomes().task;
  if (task.classifies()) require_valid(options, source.outcomes());
  require(answers.size() == source.size() * rules.size() * task.width(),
          "The output must hold one answer per query and rule.");
  const Candidates candidates(source, rules);
  const std::vector<double> zeros(task.targets_per_row(), 0.0);
  source.visit(candidates.request, [&]() -> Consumer {
    return [&, votes = RuleVotes(source.outcomes(), options)](std::size_t query,
                                                              const Neighborhood& near) mutable {
      votes.begin(query, near);
      for (const RuleTable& table : candidates.tables) {
        task.classifies() ? votes.count_classes(table) : votes.count_targets(table, zeros);
        for (std::size_t j = 0; j < task.width(); ++j) {
          const auto values = votes.row(task.classifies() ? votes.row_of(j) : j);
          for (std::size_t i = 0; i < values.size(); ++i) {
            answers[(query * rules.size() + table.members()[i]) * task.width() + j] = values[i];
          }
        }
      }
    };
  });
}

}  // namespace nearvote
