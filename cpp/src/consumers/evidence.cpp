#include "nearvote/evidence.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>

#include "consumers/distribution.hpp"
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

  // Calls take(place of the voter, share) for each voter that counts.
  template <class Take>
  void for_each_voter(std::size_t query, const Neighborhood& near, Take take) {
    std::span<const double> weights = rule_->weigh(query, near, scratch_);
    if (!class_weights_.empty()) {
      by_class_.resize(weights.size());
      const std::int32_t* labels = source_->outcomes().labels.data();
      for (std::size_t i = 0; i < weights.size(); ++i) {
        by_class_[i] =
            weights[i] * class_weights_[static_cast<std::size_t>(labels[near.voters[i]])];
      }
      weights = by_class_;
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (std::size_t i = 0; total > 0 && i < weights.size(); ++i) {
      const double share = weights[i] / total;
      if (share != 0) take(i, share);
    }
  }

  // Calls take(row, share) for up to `most` rows of the voter at place i, which has this share.
  template <class Take>
  void for_each_row(std::size_t query, const Neighborhood& near, std::size_t i, double share,
                    std::size_t most, Take take) {
    rows_.clear();
    source_->append_rows(query, near.voters[i], most, rows_);
    for (const VoterRow& row : rows_) take(row, share * (row.mass / near.mass(i)));
  }

 private:
  const NeighborhoodSource* source_;
  const Rule* rule_;
  std::span<const double> class_weights_;
  Buffer<double> scratch_;
  Buffer<double> by_class_;
  std::vector<VoterRow> rows_;
};

void list_all_rows(RowWeigher& weigher, std::size_t query, const Neighborhood& near,
                   std::vector<RowShare>& shares) {
  weigher.for_each_voter(query, near, [&](std::size_t i, double of_voter) {
    weigher.for_each_row(
        query, near, i, of_voter, kAllRows,
        [&](const VoterRow& row, double share) { shares.push_back({row.row, share, 0}); });
  });
  std::ranges::sort(shares, {}, &RowShare::row);
}

void list_weightiest_rows(RowWeigher& weigher, std::size_t query, const Neighborhood& near,
                          std::size_t most, std::vector<RowShare>& shares) {
  const auto rank = [](const RowShare& each) {
    return std::tuple(-each.share, each.distance, each.row);
  };
  // No row ranks after this one and is still among the weightiest.
  RowShare last{0, -HUGE_VAL, 0};
  const auto trim = [&] {
    if (!std::ranges::is_sorted(shares, {}, rank)) std::ranges::sort(shares, {}, rank);
    if (shares.size() < most) return;
    shares.resize(most);
    last = shares.back();
  };
  std::size_t next_trim = most;
  weigher.for_each_voter(query, near, [&](std::size_t i, double of_voter) {
    // Most voters are too light for any of their rows to count, which are then never fetched.
    if (rank({0, std::max(of_voter, 0.0), near.distances[i]}) > rank(last)) return;
    weigher.for_each_row(query, near, i, of_voter, most, [&](const VoterRow& row, double share) {
      const RowShare each{row.row, share, near.distances[i]};
      if (rank(each) < rank(last)) shares.push_back(each);
    });
    if (shares.size() < next_trim) return;
    trim();
    next_trim = 2 * most;
  });
  trim();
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
      if (most > 0) {
        list_weightiest_rows(weigher, query, near, most, shares);
      } else {
        list_all_rows(weigher, query, near, shares);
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
  const SortedPiles* piles = source.sorted_piles();
  const double* outcomes = source.outcomes().targets.data();
  source.visit(request, [&]() -> Consumer {
    return [&, weigher = RowWeigher(source, rule, {}), votes = Distribution(levels)](
               std::size_t query, const Neighborhood& near) mutable {
      for (std::size_t j = 0; j < targets; ++j) {
        votes.clear();
        weigher.for_each_voter(query, near, [&](std::size_t i, double of_voter) {
          const std::uint32_t voter = near.voters[i];
          if (!piles || !piles->covers(voter)) {
            weigher.for_each_row(
                query, near, i, of_voter, kAllRows,
                [&](const VoterRow& row, double share) { votes.add(row.targets[j], share); });
          } else if (const auto steps = piles->steps(voter, j); !steps.empty()) {
            votes.add(steps, of_voter);
          } else {
            votes.add(outcomes[voter * targets + j], of_voter);
          }
        });
        require(!votes.is_empty(), "A query has no neighbour with any weight.");
        votes.write_quantiles(quantiles.subspan((query * targets + j) * levels.size()));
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
