#include "nearvote/electorate.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "search/stalled.hpp"
#include "support/made_on_demand.hpp"
#include "support/moments.hpp"
#include "support/parallel.hpp"
#include "support/require.hpp"
#include "voters/blocs.hpp"
#include "voters/sorted_piles.hpp"

namespace nearvote {
namespace {

void require_valid(const RowFacts& facts, std::size_t rows) {
  require((facts.class_count > 0) != (facts.target_count > 0), "Give either labels or targets.");
  require(facts.class_count <= kMaxRows, "There are too many classes.");
  require(facts.labels.size() == (facts.class_count > 0 ? rows : 0),
          "There must be one label per row.");
  require(facts.target_count <= facts.targets.size() &&
              facts.targets.size() == facts.target_count * rows,
          "There must be one target per row.");
  require(facts.masses.empty() || facts.masses.size() == rows, "There must be one mass per row.");
  require(facts.priorities.empty() || facts.priorities.size() == rows,
          "There must be one priority per row.");
  const auto is_class = [&](std::int32_t label) {
    return label >= 0 && std::cmp_less(label, facts.class_count);
  };
  const auto is_in_range = [](double value) { return std::abs(value) <= kMaxMagnitude; };
  const auto is_mass = [](double mass) { return mass >= 0 && mass <= kMaxMagnitude; };
  require(std::ranges::all_of(facts.labels, is_class), "A label is not one of the classes.");
  require(std::ranges::all_of(facts.targets, is_in_range), "Targets must lie within +-1e150.");
  require(std::ranges::all_of(facts.masses, is_mass), "Masses must lie between 0 and 1e150.");
  require(std::ranges::all_of(facts.priorities, is_in_range), "Priorities must be finite.");
}

// The values of each point's only row.
template <class T>
Buffer<T> by_point(const PointIndex& index, std::span<const T> by_row, const Execution& execution) {
  const std::size_t width = by_row.size() / index.row_count();
  Buffer<T> values(by_row.size());
  if (values.empty()) return values;
  serial_ranges(index.row_count(), width, execution, [&](std::size_t begin, std::size_t end) {
    for (std::size_t point = begin; point < end; ++point) {
      const std::size_t row = index.rows_of(point)[0];
      for (std::size_t j = 0; j < width; ++j) values[point * width + j] = by_row[row * width + j];
    }
  });
  return values;
}

}  // namespace

Electorate::Electorate(const PointIndex& index, const RowFacts& facts, const Execution& execution)
    : index_(&index),
      outcomes_{facts.class_count > 0 ? Task::of_classes(facts.class_count)
                                      : Task::of_targets(facts.target_count)},
      sorted_piles_(std::make_shared<MadeOnDemand<SortedPiles>>()) {
  require_valid(facts, index.row_count());
  if (index.has_duplicates()) {
    add_voters_of_piles(facts, execution);
  } else {
    outcomes_.labels = by_point(index, facts.labels, execution);
    outcomes_.targets = by_point(index, facts.targets, execution);
    masses_ = by_point(index, facts.masses, execution);
    priorities_ = by_point(index, facts.priorities, execution);
  }
  if (!masses_.empty()) {
    weigh_points();
    note_turnouts();
  }
  if (index.has_remainders()) blocs_ = std::make_shared<BlocTree>(*this, outcomes_);
}

void Electorate::add_voters_of_piles(const RowFacts& facts, const Execution& execution) {
  const bool merges = facts.priorities.empty();
  // Rows of one point with equal keys merge, where ties are shared.
  const auto key = [&](std::uint32_t row) -> double {
    if (!merges) return facts.priorities[row];
    return facts.labels.empty() ? 0 : facts.labels[row];
  };
  const std::size_t points = index_->point_count();
  voter_of_row_.resize(index_->row_count());
  rows_by_voter_.reserve(index_->row_count());
  first_further_.reserve(points + 1);
  first_row_.reserve(points + 1);
  masses_.reserve(points);
  std::vector<std::uint32_t> rows;
  std::vector<std::uint32_t> further_rows;
  std::vector<std::uint32_t> further_starts{0};
  const auto next_further = [&] {
    return static_cast<std::uint32_t>(points + further_starts.size() - 1);
  };
  const auto add_pile = [&](std::size_t point) {
    first_further_.push_back(next_further());
    const auto pile = index_->rows_of(point);
    if (pile.size() == 1) {
      add_lone_voter(point, facts);
      return;
    }
    rows.assign(pile.begin(), pile.end());
    if (!std::ranges::is_sorted(rows, {}, key)) std::ranges::stable_sort(rows, {}, key);
    for (std::size_t begin = 0, end = 0; begin < rows.size(); begin = end) {
      ++end;
      while (merges && end < rows.size() && key(rows[end]) == key(rows[begin])) ++end;
      const auto of_voter = std::span(rows).subspan(begin, end - begin);
      if (begin == 0) {
        add_voter(of_voter, facts);
      } else {
        further_rows.insert(further_rows.end(), of_voter.begin(), of_voter.end());
        further_starts.push_back(static_cast<std::uint32_t>(further_rows.size()));
      }
    }
  };
  const auto add_further = [&](std::size_t i) {
    const std::size_t size = further_starts[i + 1] - further_starts[i];
    add_voter(std::span(further_rows).subspan(further_starts[i], size), facts);
  };
  const auto for_each = [&](std::size_t count, std::size_t rows_in_all, auto add) {
    serial_ranges(count, rows_in_all / (count + 1), execution,
                  [&](std::size_t begin, std::size_t end) {
                    for (std::size_t i = begin; i < end; ++i) add(i);
                  });
  };
  for_each(points, index_->row_count(), add_pile);
  for_each(further_starts.size() - 1, further_rows.size(), add_further);
  first_further_.push_back(next_further());
  if (further_rows.empty()) first_further_ = Buffer<std::uint32_t>();
  first_row_.push_back(static_cast<std::uint32_t>(rows_by_voter_.size()));
  if (merges) {
    row_masses_.assign(facts.masses.begin(), facts.masses.end());
    row_targets_.assign(facts.targets.begin(), facts.targets.end());
  }
}

void Electorate::add_lone_voter(std::size_t point, const RowFacts& facts) {
  constexpr std::size_t kPrefetchAhead = 32;
  const std::span<const std::uint32_t> rows = index_->row_table().rows;
  const std::size_t place = index_->row_table().starts[point];
  const std::uint32_t row = rows[place];
  const std::size_t coming = rows[std::min(place + kPrefetchAhead, rows.size() - 1)];
  __builtin_prefetch(&voter_of_row_[coming]);
  if (!facts.masses.empty()) __builtin_prefetch(&facts.masses[coming]);
  if (!facts.labels.empty()) __builtin_prefetch(&facts.labels[coming]);
  if (!facts.targets.empty()) __builtin_prefetch(&facts.targets[coming * facts.target_count]);

  voter_of_row_[row] = static_cast<std::uint32_t>(masses_.size());
  first_row_.push_back(static_cast<std::uint32_t>(rows_by_voter_.size()));
  rows_by_voter_.push_back(row);
  masses_.push_back(facts.masses.empty() ? 1.0 : facts.masses[row]);
  if (!facts.priorities.empty()) priorities_.push_back(facts.priorities[row]);
  if (!facts.labels.empty()) outcomes_.labels.push_back(facts.labels[row]);
  for (std::size_t j = 0; j < facts.target_count; ++j) {
    outcomes_.targets.push_back(facts.targets[row * facts.target_count + j]);
    outcomes_.variances.push_back(0);
  }
}

void Electorate::add_voter(std::span<std::uint32_t> rows, const RowFacts& facts) {
  const auto mass_of = [&](std::uint32_t row) {
    return facts.masses.empty() ? 1.0 : facts.masses[row];
  };
  if (!facts.masses.empty() && rows.size() > 1)
    std::ranges::stable_sort(rows, std::greater(), mass_of);
  first_row_.push_back(static_cast<std::uint32_t>(rows_by_voter_.size()));
  CompensatedSum mass;
  for (const std::uint32_t row : rows) {
    voter_of_row_[row] = static_cast<std::uint32_t>(masses_.size());
    rows_by_voter_.push_back(row);
    mass += mass_of(row);
  }
  masses_.push_back(mass.value());
  if (!facts.priorities.empty()) priorities_.push_back(facts.priorities[rows[0]]);
  if (!facts.labels.empty()) outcomes_.labels.push_back(facts.labels[rows[0]]);
  for (std::size_t j = 0; j < facts.target_count; ++j) {
    Moments sum;
    for (const std::uint32_t row : rows) {
      sum = sum + Moments{mass_of(row), facts.targets[row * facts.target_count + j]};
    }
    outcomes_.targets.push_back(sum.mean());
    outcomes_.variances.push_back(sum.variance());
  }
}

void Electorate::weigh_points() {
  point_masses_.assign(first_further_.empty() ? 0 : index_->point_count(), 0.0);
  for (std::uint32_t point = 0; point < point_masses_.size(); ++point) {
    for_each_voter(point, [&](std::uint32_t voter) { point_masses_[point] += masses_[voter]; });
  }
  const Buffer<double>& masses = point_masses_.empty() ? masses_ : point_masses_;
  lightest_point_ = std::ranges::min(masses);
  mean_point_mass_ =
      std::accumulate(masses.begin(), masses.end(), 0.0) / static_cast<double>(masses.size());
  require(mean_point_mass_ > 0, "At least one row must have a positive mass.");
}

void Electorate::note_turnouts() {
  // Where a greater share of the points has the greatest turnout, few rankings are without one.
  constexpr std::size_t kRare = 16;
  turnouts_.resize(index_->point_count());
  for (std::uint32_t point = 0; point < turnouts_.size(); ++point) {
    const std::size_t voters = 1 + first_further(point + 1) - first_further(point);
    most_voters_of_a_point_ = std::max(most_voters_of_a_point_, voters);
    const Turnout of_one = mass(point) == 1 ? Turnout::one_row : Turnout::one_voter;
    turnouts_[point] = voters == 1 && mass(point) > 0 ? of_one : Turnout::any;
  }
  greatest_turnout_ = std::ranges::max(turnouts_);
  const auto greatest = std::ranges::count(turnouts_, greatest_turnout_);
  if (std::cmp_greater(greatest, turnouts_.size() / kRare)) turnouts_ = Buffer<Turnout>();
}

const SortedPiles& Electorate::sorted_piles(const Execution& execution) const {
  return sorted_piles_->get([&] { return SortedPiles(*this, stalled_at(0, 1, execution)); });
}

// Counting points is faster than adding up their masses, so a search counts enough of the lightest
// kind unless that would take it much too far.
Demand Electorate::demand_for(const Request& request, std::size_t absent_points,
                              double absent_mass) const {
  // Beside a quarter more, this many points are worthwhile, unless they are heavy piles.
  const std::size_t spare_points = mean_point_mass_ < 4 ? 4 : 0;
  // Rounding in a sum of masses must not leave a search short.
  constexpr double kMassSlack = 1 + 1e-9;
  const auto ranks = static_cast<double>(request.ranks);
  const auto points_for = [&](double mass_of_each) {
    return static_cast<std::size_t>(std::min<double>(std::ceil(ranks / mass_of_each), kMaxRows));
  };
  Demand demand{.distances = request.distances, .takes_remainder = blocs_ && !request.rows};
  const std::size_t expected = points_for(mean_point_mass_);
  if (points_for(lightest_point_) <= expected + expected / 4 + spare_points) {
    demand.count = points_for(lightest_point_) + absent_points;
  } else {
    demand.count = expected + absent_points;
    demand.masses = point_masses_.empty() ? masses_ : point_masses_;
    demand.mass = (ranks + absent_mass) * kMassSlack;
  }
  return demand;
}

}  // namespace nearvote
