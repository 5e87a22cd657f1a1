#include "nearvote/held_out.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "support/moments.hpp"
#include "support/parallel.hpp"
#include "support/require.hpp"
#include "voters/gatherer.hpp"

namespace nearvote {
namespace {

// A remainder this small beside the mass removed comes from rounding. Left in, it would be an exact
// match, which can take a whole vote.
constexpr double kRoundingShare = 1e-12;

double unless_rounding(double remaining, double removed) {
  return remaining > kRoundingShare * removed ? remaining : 0;
}

}  // namespace

LeaveOneOut::LeaveOneOut(const Electorate& electorate, std::vector<std::size_t> rows,
                         std::vector<double> removed_masses, Execution execution,
                         std::optional<Matrix> queries)
    : HeldOut(electorate, std::move(rows), std::move(removed_masses), {}, std::move(execution),
              queries) {}

LeaveGroupsOut::LeaveGroupsOut(const Electorate& electorate, std::vector<std::size_t> rows,
                               std::vector<std::uint64_t> groups, Execution execution,
                               std::optional<Matrix> queries)
    : HeldOut(electorate, std::move(rows), {}, std::move(groups), std::move(execution), queries) {}

HeldOut::HeldOut(const Electorate& electorate, std::vector<std::size_t> rows,
                 std::vector<double> removed_masses, std::vector<std::uint64_t> groups,
                 Execution execution, std::optional<Matrix> queries)
    : electorate_(&electorate),
      execution_(std::move(execution)),
      queries_(queries),
      rows_(std::move(rows)),
      removed_masses_(std::move(removed_masses)),
      groups_(std::move(groups)),
      with_stand_ins_{electorate.outcomes().task} {
  const std::vector<std::size_t> point_of_row = electorate.index().point_of_each_row();
  require(
      has_groups() ? groups_.size() == point_of_row.size() : removed_masses_.size() == rows_.size(),
      "There must be one removed mass per query, or one group per training row.");
  require(!queries_ || queries_->rows() == rows_.size(),
          "There must be one query per held-out row.");
  points_.reserve(rows_.size());
  serial_ranges(rows_.size(), 1, execution_, [&](std::size_t begin, std::size_t end) {
    for (std::size_t query = begin; query < end; ++query) {
      require(rows_[query] < point_of_row.size(), "A left-out row is not a training row.");
      points_.push_back(point_of_row[rows_[query]]);
    }
  });
  if (has_groups()) {
    list_absent_groups(point_of_row);
  } else {
    list_absent_rows(point_of_row);
  }
  if (electorate.merges_rows()) weigh_what_remains();
}

void HeldOut::list_absent_rows(std::span<const std::size_t> point_of_row) {
  absences_.reserve(rows_.size());
  serial_ranges(rows_.size(), 1, execution_, [&](std::size_t begin, std::size_t end) {
    for (std::size_t query = begin; query < end; ++query) {
      const double removed = removed_masses_[query];
      require(std::isfinite(removed) && removed >= 0,
              "A removed mass must be finite and not negative.");
      const std::uint32_t voter = electorate_->voter_of(rows_[query], point_of_row[rows_[query]]);
      const double remaining = unless_rounding(electorate_->mass(voter) - removed, removed);
      absences_.push_back({voter, voter, remaining});
    }
  });
}

void HeldOut::list_absent_groups(std::span<const std::size_t> point_of_row) {
  for (const std::size_t row : rows_) group_of_party_.push_back(groups_[row]);
  std::ranges::sort(group_of_party_);
  group_of_party_.erase(std::unique(group_of_party_.begin(), group_of_party_.end()),
                        group_of_party_.end());
  const auto party_near = [&](std::size_t row) {
    const auto found = std::ranges::lower_bound(group_of_party_, groups_[row]);
    return static_cast<std::uint32_t>(found - group_of_party_.begin());
  };
  for (const std::size_t row : rows_) parties_.push_back(party_near(row));

  std::vector<std::vector<std::uint32_t>> voters(group_of_party_.size());
  serial_ranges(groups_.size(), 8, execution_, [&](std::size_t begin, std::size_t end) {
    for (std::size_t row = begin; row < end; ++row) {
      const std::uint32_t party = party_near(row);
      if (party == voters.size() || group_of_party_[party] != groups_[row]) continue;
      voters[party].push_back(electorate_->voter_of(row, point_of_row[row]));
    }
  });
  for (std::vector<std::uint32_t>& of_party : voters) {
    first_absence_.push_back(absences_.size());
    std::ranges::sort(of_party);
    of_party.erase(std::unique(of_party.begin(), of_party.end()), of_party.end());
    for (const std::uint32_t voter : of_party) absences_.push_back({voter, voter, 0});
  }
  first_absence_.push_back(absences_.size());
}

// A voter of several rows may keep some of them. Its absences are settled together, so that a pile
// is read once however many queries it holds.
void HeldOut::weigh_what_remains() {
  std::vector<std::uint32_t> party_of_place(absences_.size());
  std::map<std::uint32_t, std::vector<std::size_t>> places_by_voter;
  const std::size_t parties = has_groups() ? group_of_party_.size() : rows_.size();
  serial_ranges(parties, 8, execution_, [&](std::size_t begin, std::size_t end) {
    for (std::size_t party = begin; party < end; ++party) {
      for (const Absence& absence : absences_of(party)) {
        const auto place = static_cast<std::size_t>(&absence - absences_.data());
        party_of_place[place] = static_cast<std::uint32_t>(party);
        if (electorate_->rows_of(absence.voter).size() == 1) continue;
        places_by_voter[absence.voter].push_back(place);
      }
    }
  });
  if (places_by_voter.empty()) return;
  if (!with_stand_ins_.task.classifies()) with_stand_ins_ = electorate_->outcomes();
  auto next = places_by_voter.begin();
  serial_ranges(places_by_voter.size(), 64, execution_, [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) weigh_rest_of_pile((next++)->second, party_of_place);
  });
}

// Adds the rows before a party's to those after them. Subtracting the absent rows from the whole
// pile would leave the rounding error of an outlier behind.
void HeldOut::weigh_rest_of_pile(std::span<const std::size_t> places,
                                 std::span<const std::uint32_t> party_of_place) {
  const std::uint32_t voter = absences_[places[0]].voter;
  const auto key = [&](std::uint32_t row) { return key_of(row); };
  std::vector<std::uint32_t> pile(electorate_->rows_of(voter).begin(),
                                  electorate_->rows_of(voter).end());
  if (!std::ranges::is_sorted(pile, {}, key)) std::ranges::stable_sort(pile, {}, key);

  const std::size_t targets = with_stand_ins_.task.targets_per_row();
  const std::size_t first_stand_in = targets > 0 ? with_stand_ins_.targets.size() / targets : 0;
  if (targets > 0) stood_in_for_.insert(stood_in_for_.end(), places.size(), voter);
  with_stand_ins_.targets.resize((first_stand_in + places.size()) * targets);
  with_stand_ins_.variances.resize(with_stand_ins_.targets.size());

  std::vector<Moments> before(pile.size() + 1);
  std::vector<Moments> from(pile.size() + 1);
  // Classes need one pass too, for the mass.
  for (std::size_t j = 0; j < std::max<std::size_t>(targets, 1); ++j) {
    const auto of_row = [&](std::size_t i, double removed = 0) {
      const VoterRow row = electorate_->row_of(voter, pile[i]);
      return Moments(row.mass - removed, targets > 0 ? row.targets[j] : 0);
    };
    for (std::size_t i = 0; i < pile.size(); ++i) before[i + 1] = before[i] + of_row(i);
    for (std::size_t i = pile.size(); i-- > 0;) from[i] = from[i + 1] + of_row(i);
    for (std::size_t i = 0; i < places.size(); ++i) {
      const std::uint32_t party = party_of_place[places[i]];
      const std::uint64_t absent = has_groups() ? group_of_party_[party] : rows_[party];
      const auto low =
          static_cast<std::size_t>(std::ranges::lower_bound(pile, absent, {}, key) - pile.begin());
      const auto high =
          static_cast<std::size_t>(std::ranges::upper_bound(pile, absent, {}, key) - pile.begin());
      Moments rest = before[low] + from[high];
      // What is taken beyond the row's own mass comes from its copies.
      const double removed = has_groups() ? 0 : removed_masses_[party];
      if (!has_groups()) rest = rest + of_row(low, removed);
      const double beyond_row = std::max(removed - of_row(low).mass(), 0.0);

      Absence& absence = absences_[places[i]];
      absence.remaining_mass = unless_rounding(rest.mass(), beyond_row > 0 ? removed : 0);
      if (targets == 0) continue;
      absence.stand_in = static_cast<std::uint32_t>(first_stand_in + i);
      with_stand_ins_.targets[absence.stand_in * targets + j] = rest.mean();
      with_stand_ins_.variances[absence.stand_in * targets + j] = rest.variance();
    }
  }
}

void HeldOut::visit(const Request& request, const ConsumerFactory& make_consumer) const {
  std::vector<std::size_t> all;
  if (!request.only) {
    all.resize(size());
    std::iota(all.begin(), all.end(), 0);
  }
  const std::span<const std::size_t> queries = request.only.value_or(all);
  if (!has_groups() && !queries_) {
    visit_some(queries, electorate_->demand_for(request), request.ranks, make_consumer);
    return;
  }

  // Groups of about one size are searched together, so that one large group slows no other.
  struct Search {
    std::vector<std::size_t> queries;
    std::size_t absent_points = 0;
    double absent_mass = 0;
  };
  std::map<int, Search> searches;
  for (const std::size_t query : queries) {
    std::size_t points = 0;
    double mass = 0;
    for (const Absence& absence : absences_of(party_of(query))) {
      // A search from a point does not count that point anyway.
      if (!queries_ && electorate_->is_at(absence.voter, points_[query])) continue;
      ++points;
      mass += std::max(electorate_->mass(absence.voter) - absence.remaining_mass, 0.0);
    }
    const double size = std::max(static_cast<double>(points), queries_ ? mass : 0);
    Search& search = searches[std::ilogb(1 + size / static_cast<double>(request.ranks))];
    search.queries.push_back(query);
    search.absent_points = std::max(search.absent_points, points);
    search.absent_mass = std::max(search.absent_mass, mass);
  }
  for (const auto& [size_class, search] : searches) {
    const Demand demand =
        electorate_->demand_for(request, search.absent_points, search.absent_mass);
    visit_some(search.queries, demand, request.ranks, make_consumer);
  }
}

void HeldOut::visit_some(std::span<const std::size_t> queries, const Demand& demand,
                         std::size_t ranks, const ConsumerFactory& make_consumer) const {
  const auto make_sink = [&]() -> RankingSink {
    return [&, gatherer = Gatherer(*electorate_, ranks), consume = make_consumer()](
               std::size_t place, const Ranking& ranking) mutable {
      const std::size_t query = queries[place];
      consume(query, gatherer.gather(ranking, absences_of(party_of(query))));
    };
  };
  if (queries_) {
    electorate_->index().search(*queries_, queries, demand, make_sink, execution_);
    return;
  }
  std::vector<std::size_t> points(queries.size());
  std::ranges::transform(queries, points.begin(), [&](std::size_t i) { return points_[i]; });
  electorate_->index().search_own(points, demand, make_sink, execution_);
}

void HeldOut::append_rows(std::size_t query, std::uint32_t voter, std::size_t most,
                          std::vector<VoterRow>& out) const {
  if (voter >= electorate_->voter_count()) {
    const Outcomes& before = electorate_->outcomes();
    voter = stood_in_for_[voter - before.targets.size() / before.task.targets_per_row()];
  }
  const std::uint64_t absent = key_of(rows_[query]);
  std::size_t whole_rows = 0;
  for (const std::uint32_t number : electorate_->rows_of(voter)) {
    if (whole_rows == most) break;
    VoterRow row = electorate_->row_of(voter, number);
    if (key_of(number) != absent) {
      ++whole_rows;
    } else {
      row.mass = has_groups() ? 0 : row.mass - removed_masses_[query];
    }
    if (row.mass > 0) out.push_back(row);
  }
}

}  // namespace nearvote
