// Checking and making shortlists.

#include "nearvote/shortlists.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>
#include <vector>

#include "shards/shortlist_writer.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

void require_consistent_sizes(const Shortlists::Columns& columns) {
  const Outcomes& outcomes = columns.outcomes;
  const std::size_t entries = columns.distances.size();
  require(entries <= kMaxRows, "A batch of shortlists holds too many entries.");
  require(outcomes.task.width() > 0 && outcomes.task.width() <= kMaxRows,
          "The number of classes or targets is out of range.");
  require(!columns.starts.empty() && columns.starts.front() == 0 &&
              columns.starts.back() == entries && std::ranges::is_sorted(columns.starts),
          "The sizes of the shortlists must add up to the number of entries.");
  require(columns.places.size() + 1 == columns.starts.size(), "There must be one place per list.");
  require(columns.masses.empty() || columns.masses.size() == entries,
          "There must be one mass per entry.");
  require(columns.priorities.size() == (columns.shares_ties ? 0 : entries),
          "There must be one priority per entry.");
  require(outcomes.labels.size() == entries * outcomes.task.labels_per_row(),
          "There must be one label per entry.");
  require(outcomes.targets.size() == entries * outcomes.task.targets_per_row() &&
              outcomes.variances.size() == outcomes.targets.size(),
          "There must be one mean and one variance per entry and target.");
}

void require_values_in_range(const Shortlists::Columns& columns) {
  const Outcomes& outcomes = columns.outcomes;
  const auto is_finite = [](double value) { return std::isfinite(value); };
  const auto is_size = [](double value) { return value >= 0 && std::isfinite(value); };
  const auto is_mass = [](double mass) { return mass > 0 && std::isfinite(mass); };
  const auto is_class = [&](std::int32_t label) {
    return label >= 0 && std::cmp_less(label, outcomes.task.width());
  };
  require(std::ranges::all_of(columns.distances, is_size),
          "Distances must be finite and not negative.");
  require(std::ranges::all_of(columns.masses, is_mass), "Masses must be finite and positive.");
  require(std::ranges::all_of(columns.priorities, is_finite), "Priorities must be finite.");
  require(std::ranges::all_of(outcomes.labels, is_class), "A label is not one of the classes.");
  require(std::ranges::all_of(outcomes.targets, is_finite) &&
              std::ranges::all_of(outcomes.variances, is_finite),
          "Means and variances must be finite.");
}

}  // namespace

Shortlists Shortlists::checked(Columns columns) {
  require_consistent_sizes(columns);
  require_values_in_range(columns);
  Shortlists lists(std::move(columns));
  const Buffer<std::size_t>& starts = lists.columns_.starts;
  for (std::size_t list = 0; list < lists.size(); ++list) {
    for (std::size_t i = starts[list] + 1; i < starts[list + 1]; ++i) {
      require(lists.position(i - 1) <= lists.position(i),
              "A shortlist must begin with its nearest entry.");
    }
  }
  return lists;
}

void Shortlists::reaches(double mass, std::span<double> out) const {
  require(out.size() == size(), "There must be room for one distance per list.");
  for (std::size_t list = 0; list < size(); ++list) {
    double covered = 0;
    std::size_t entry = columns_.starts[list];
    const std::size_t end = columns_.starts[list + 1];
    for (; entry < end; ++entry) {
      covered += this->mass(entry);
      if (covered >= mass) break;
    }
    out[list] = entry < end ? columns_.distances[entry] : HUGE_VAL;
  }
}

Shortlists make_shortlists(const NeighborhoodSource& source, const ShortlistRequest& request) {
  require(request.places.size() == source.size() && request.limits.size() == source.size(),
          "There must be one place and one limit per query.");
  const Outcomes& outcomes = source.outcomes();
  const bool shares_ties = request.priorities.empty();
  // Room for more than this is taken as it is needed, since a shard may have fewer rows than ranks.
  constexpr std::size_t kMostReservedRanks = 1 << 14;
  ShortlistWriter writer(shares_ties, outcomes,
                         source.size() * std::min(request.ranks, kMostReservedRanks));

  std::vector<VoterRow> rows;
  const auto priority_of = [&](std::size_t query, std::uint32_t voter) {
    rows.clear();
    source.append_rows(query, voter, 1, rows);
    require(!rows.empty() && rows[0].row < request.priorities.size(),
            "There must be one priority per training row.");
    return request.priorities[rows[0].row];
  };

  const auto is_wanted = [&](std::size_t query, double distance, double mass_before) {
    return mass_before < static_cast<double>(request.ranks) && distance <= request.limits[query];
  };
  std::vector<ShortlistWriter::Member> members;
  const auto write_groups = [&](std::size_t query, const Neighborhood& near) {
    near.for_each_group([&](std::size_t begin, std::size_t end, double before, double) {
      if (!is_wanted(query, near.distances[begin], before)) return;
      members.clear();
      for (std::size_t i = begin; i < end; ++i) {
        members.push_back({&outcomes, near.voters[i], near.mass(i)});
      }
      const double priority = shares_ties ? 0 : priority_of(query, near.voters[begin]);
      writer.add_group({near.distances[begin], priority}, members);
    });
  };

  std::mutex mutex;  // a shard is searched on one thread, so it is never contended
  const Consumer write = [&](std::size_t query, const Neighborhood& near) {
    const std::scoped_lock lock(mutex);
    if (near.tied || !shares_ties) {
      write_groups(query, near);
    } else {
      std::size_t count = 0;
      double before = 0;
      while (count < near.voters.size() && is_wanted(query, near.distances[count], before)) {
        before += near.mass(count++);
      }
      writer.add_untied(near, count, outcomes);
    }
    if (!writer.is_list_empty()) writer.end_list(request.places[query]);
  };

  Request wanted{.ranks = request.ranks, .distances = true, .rows = !shares_ties};
  // Without any ceilings, an index is free to guess at limits of its own.
  const auto is_set = [](double limit) { return limit >= 0 && std::isfinite(limit); };
  if (std::ranges::all_of(request.limits, is_set)) wanted.ceilings = request.limits;
  source.visit(wanted, [&] { return Consumer(write); });
  return std::move(writer).finish();
}

}  // namespace nearvote
