#include "nearvote/medians.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "nearvote/vote.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

// A ballot is one row of a neighbourhood: its targets, and its part in the weight of its voter.
struct Ballot {
  const double* targets;
  std::size_t place;  // of the voter
  double part;
};

// The ballots are in the order of their targets.
double median_of(std::span<const Ballot> ballots, std::span<const double> weights,
                 std::size_t target) {
  double lacking = std::accumulate(weights.begin(), weights.end(), 0.0) * (0.5 - kVoteTolerance);
  for (const Ballot& ballot : ballots) {
    lacking -= ballot.place < weights.size() ? weights[ballot.place] * ballot.part : 0;
    if (lacking <= 0) return ballot.targets[target];
  }
  return ballots.back().targets[target];
}

}  // namespace

void medians_under_rules(const NeighborhoodSource& source, std::span<const Rule* const> rules,
                         std::span<double> medians) {
  const std::size_t targets = source.outcomes().task.targets_per_row();
  require(targets > 0 && medians.size() == source.size() * rules.size() * targets,
          "The output must hold one median per query, rule and target.");
  Request request{.rows = true};
  for (const Rule* rule : rules) {
    require(!rule->is_signed(), "A median needs weights that are never negative.");
    const Request own = rule->request_for(source);
    request.ranks = std::max(request.ranks, own.ranks);
    request.distances = request.distances || own.distances;
  }
  source.visit(request, [&]() -> Consumer {
    return [&, rows = std::vector<VoterRow>(), ballots = std::vector<Ballot>(),
            scratch = Buffer<double>()](std::size_t query, const Neighborhood& near) mutable {
      ballots.clear();
      for (std::size_t i = 0; i < near.voters.size(); ++i) {
        rows.clear();
        source.append_rows(query, near.voters[i], std::numeric_limits<std::size_t>::max(), rows);
        for (const VoterRow& row : rows)
          ballots.push_back({row.targets, i, row.mass / near.mass(i)});
      }
      require(!ballots.empty(), "A query has no neighbour with any weight.");
      for (std::size_t j = 0; j < targets; ++j) {
        std::ranges::sort(ballots, {}, [j](const Ballot& ballot) { return ballot.targets[j]; });
        for (std::size_t i = 0; i < rules.size(); ++i) {
          medians[(query * rules.size() + i) * targets + j] =
              median_of(ballots, rules[i]->weigh(query, near, scratch), j);
        }
      }
    };
  });
}

}  // namespace nearvote
