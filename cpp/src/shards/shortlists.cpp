// Checking, making and cutting shortlists.

#include "nearvote/shortlists.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <list>
#include <mutex>
#include <utility>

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
  require(columns.masses.size() == entries, "There must be one mass per entry.");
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

Shortlists::Shortlists(Columns columns) : columns_(std::move(columns)) {
  require_consistent_sizes(columns_);
  require_values_in_range(columns_);
  for (std::size_t query = 0; query < size(); ++query) {
    for (std::size_t i = columns_.starts[query] + 1; i < columns_.starts[query + 1]; ++i) {
      require(position(i - 1) <= position(i), "A shortlist must begin with its nearest entry.");
    }
  }
}

std::size_t Shortlists::memory_bytes() const {
  const Outcomes& outcomes = columns_.outcomes;
  return bytes_of(columns_.starts, columns_.distances, columns_.masses, columns_.priorities,
                  outcomes.labels, outcomes.targets, outcomes.variances);
}

std::vector<Position> Shortlists::positions_at(double mass) const {
  std::vector<Position> positions(size(), {HUGE_VAL});
  for (std::size_t query = 0; query < size(); ++query) {
    double covered = 0;
    for (std::size_t i = columns_.starts[query]; i < columns_.starts[query + 1]; ++i) {
      covered += columns_.masses[i];
      if (covered < mass) continue;
      positions[query] = position(i);
      break;
    }
  }
  return positions;
}

Shortlists Shortlists::between(std::span<const Position> after,
                               std::span<const Position> until) const {
  require(after.size() == size() && until.size() == size(), "There must be two limits per query.");
  ShortlistWriter writer(columns_.shares_ties, columns_.outcomes, size());
  for (std::size_t query = 0; query < size(); ++query) {
    const std::size_t stop = columns_.starts[query + 1];
    std::size_t begin = columns_.starts[query];
    while (begin < stop && position(begin) <= after[query]) ++begin;
    std::size_t end = begin;
    while (end < stop && position(end) <= until[query]) ++end;
    writer.copy_entries(columns_, begin, end);
    writer.end_list();
  }
  return std::move(writer).finish();
}

Shortlists Shortlists::spread(std::span<const std::size_t> places, std::size_t size) const {
  require(size <= kMaxRows, "There are too many queries.");
  require(places.size() == this->size() && (places.empty() || places.back() < size) &&
              std::ranges::adjacent_find(places, std::greater_equal()) == places.end(),
          "Each list must have a place in the batch, in ascending order.");
  Columns spread = columns_;
  spread.starts.assign(size + 1, 0);
  for (std::size_t query = 0, list = 0; query < size; ++query) {
    if (list < places.size() && places[list] == query) ++list;
    spread.starts[query + 1] = columns_.starts[list];
  }
  return Shortlists(std::move(spread));
}

Shortlists make_shortlists(const Electorate& electorate, const NeighborhoodSource& source,
                           std::size_t ranks) {
  const Outcomes& outcomes = source.outcomes();
  const bool shares_ties = electorate.shares_ties();

  // Queries arrive in no fixed order, so each thread writes drafts that are put in order later.
  struct Draft {
    const ShortlistWriter* writer;
    std::size_t list;
  };
  std::vector<Draft> drafts(source.size());
  std::mutex mutex;
  std::list<ShortlistWriter> writers;
  source.visit({ranks, true}, [&]() -> Consumer {
    const std::scoped_lock lock(mutex);
    const std::size_t expected =
        writers.empty() ? source.size() * std::min(ranks, electorate.index().row_count()) : 0;
    return [&, writer = &writers.emplace_back(shares_ties, outcomes, expected),
            members = std::vector<ShortlistWriter::Member>()](std::size_t query,
                                                              const Neighborhood& near) mutable {
      near.for_each_group([&](std::size_t begin, std::size_t end, double before, double) {
        if (before >= static_cast<double>(ranks)) return;
        members.clear();
        for (std::size_t i = begin; i < end; ++i) {
          members.push_back({&outcomes, near.voters[i], near.mass(i)});
        }
        const double priority = shares_ties ? 0 : electorate.priority(near.voters[begin]);
        writer->add_group({near.distances[begin], priority}, members);
      });
      drafts[query] = {writer, writer->end_list()};
    };
  });

  std::size_t entries = 0;
  for (const ShortlistWriter& writer : writers) entries += writer.columns().distances.size();
  ShortlistWriter ordered(shares_ties, outcomes, entries);
  for (const auto& [writer, list] : drafts) {
    const Shortlists::Columns& from = writer->columns();
    ordered.copy_entries(from, from.starts[list], from.starts[list + 1]);
    ordered.end_list();
  }
  return std::move(ordered).finish();
}

}  // namespace nearvote
