#include "nearvote/evidence.hpp"

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "consumers/vote_options.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

constexpr std::size_t kAllRows = std::numeric_limits<std::size_t>::max();

// A row weigher divides each voter's weight among the voter's rows, in one thread's scratch memory.
class RowWeigher {
 public:
  RowWeigher(const NeighborhoodSource& source, const Rule& rule,
             std::span<const double> class_weights)
      : source_(&source), rule_(&rule), class_weights_(class_weights) {}

  // Calls take(place of the voter, row, share) for up to `most` rows of each voter that counts.
  template <class Take>
  void for_each_row(std::size_t query, const Neighborhood& near, std::size_t most, Take take) {
    const std::span<const double> weights = rule_->weigh(query, near, scratch_);
    const auto weight_of = [&](std::size_t i) {
      if (class_weights_.empty()) return weights[i];
      const auto label = static_cast<std::size_t>(source_->outcomes().labels[near.voters[i]]);
      return weights[i] * class_weights_[label];
    };
    double total = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) total += weight_of(i);
    for (std::size_t i = 0; total > 0 && i < weights.size(); ++i) {
      const double share = weight_of(i) / total;
      if (share == 0) continue;
      rows_.clear();
      source_->append_rows(query, near.voters[i], most, rows_);
      for (const VoterRow& row : rows_) take(i, row, share * (row.mass / near.mass(i)));
    }
  }

 private:
  const NeighborhoodSource* source_;
  const Rule* rule_;
  std::span<const double> class_weights_;
  Buffer<double> scratch_;
  std::vector<VoterRow> rows_;
};

void keep_weightiest(std::vector<RowShare>& shares, std::size_t most) {
  const auto rank = [](const RowShare& each) {
    return std::tuple(-each.share, each.distance, each.row);
  };
  const auto kept = static_cast<std::ptrdiff_t>(std::min(most, shares.size()));
  std::ranges::partial_sort(shares, shares.begin() + kept, {}, rank);
  shares.resize(static_cast<std::size_t>(kept));
}

// A target, and the share of the vote on it.
using TargetShare = std::pair<double, double>;

void write_quantiles(std::vector<TargetShare>& votes, std::span<const double> levels,
                     std::span<double> out) {
  std::ranges::sort(votes, {}, &TargetShare::first);
  for (std::size_t i = 1; i < votes.size(); ++i) votes[i].second += votes[i - 1].second;
  for (std::size_t i = 0; i < levels.size(); ++i) {
    const auto found =
        std::ranges::lower_bound(votes, levels[i] - kVoteTolerance, {}, &TargetShare::second);
    out[i] = found == votes.end() || levels[i] == 1 ? votes.back().first : found->first;
  }
}

}  // namespace

std::vector<std::vector<RowShare>> share_votes(const NeighborhoodSource& source, const Rule& rule,
                                               std::span<const double> class_weights,
                                               std::size_t most) {
  if (!class_weights.empty()) require_valid({.class_weights = class_weights}, source.outcomes());
  Request request = rule.request_for(source);
  request.distances = request.distances || most > 0;
  request.rows = true;
  std::vector<std::vector<RowShare>> by_query(source.size());
  source.visit(request, [&]() -> Consumer {
    return [&, weigher = RowWeigher(source, rule, class_weights), shares = std::vector<RowShare>()](
               std::size_t query, const Neighborhood& near) mutable {
      shares.clear();
      weigher.for_each_row(query, near, most > 0 ? most : kAllRows,
                           [&](std::size_t i, const VoterRow& row, double share) {
                             shares.push_back({row.row, share, most > 0 ? near.distances[i] : 0});
                           });
      if (most > 0) {
        keep_weightiest(shares, most);
      } else {
        std::ranges::sort(shares, {}, &RowShare::row);
      }
      by_query[query] = shares;
    };
  });
  return by_query;
}

void predict_quantiles(const NeighborhoodSource& source, const Rule& rule,
                       std::span<const double> levels, std::span<double> quantiles) {
  const std::size_t targets = source.outcomes().task.targets_per_row();
  require(targets > 0, "Quantiles need targets.");
  require(!rule.is_signed(), "Quantiles need weights that are never negative.");
  require(std::ranges::all_of(levels, [](double level) { return level >= 0 && level <= 1; }),
          "Quantiles must lie between 0 and 1.");
  require(quantiles.size() == source.size() * targets * levels.size(),
          "The output must hold one value per query, target and level.");
  Request request = rule.request_for(source);
  request.rows = true;
  source.visit(request, [&]() -> Consumer {
    return [&, weigher = RowWeigher(source, rule, {}), votes = std::vector<TargetShare>()](
               std::size_t query, const Neighborhood& near) mutable {
      for (std::size_t j = 0; j < targets; ++j) {
        votes.clear();
        weigher.for_each_row(query, near, kAllRows,
                             [&](std::size_t, const VoterRow& row, double share) {
                               votes.emplace_back(row.targets[j], share);
                             });
        require(!votes.empty(), "A query has no neighbour with any weight.");
        write_quantiles(votes, levels, quantiles.subspan((query * targets + j) * levels.size()));
      }
    };
  });
}

DistanceLog::DistanceLog(const NeighborhoodSource& source, std::size_t ranks,
                         std::span<double> means)
    : source_(&source), ranks_(ranks), means_(means) {
  require(ranks > 0 && means.size() == source.size(), "The log must hold one distance per query.");
}

void DistanceLog::visit(const Request& request, const ConsumerFactory& make_consumer) const {
  const Request with_distances{std::max(request.ranks, ranks_), true, request.only};
  const auto ranks = static_cast<double>(ranks_);
  source_->visit(with_distances, [&]() -> Consumer {
    return [&, consume = make_consumer()](std::size_t query, const Neighborhood& near) {
      double sum = 0;
      double covered = 0;
      for (std::size_t i = 0; i < near.voters.size() && covered < ranks; ++i) {
        const double mass = std::min(near.mass(i), ranks - covered);
        sum += mass * near.distances[i];
        covered += mass;
      }
      means_[query] = covered > 0 ? sum / covered : 0;
      consume(query, near);
    };
  });
}

}  // namespace nearvote
