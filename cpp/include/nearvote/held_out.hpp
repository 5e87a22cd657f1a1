#pragma once

// The neighbourhoods of training rows, each found as if the row or its whole group were not there.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "nearvote/electorate.hpp"

namespace nearvote {

// An absence is what holding rows out does to one voter: it keeps `remaining_mass`, and speaks
// through the outcome of `stand_in`, which leaves out the targets of the absent rows.
struct Absence {
  std::uint32_t voter;
  std::uint32_t stand_in;
  double remaining_mass;
};

// A held-out source has training rows as its queries. It borrows the electorate. Queries that hold
// out the same rows form a party, which has one list of absences.
//
// A query is searched from its row's own point, or from its row of `queries` if those are given.
// They are borrowed too.
class HeldOut : public NeighborhoodSource {
 public:
  std::size_t size() const override { return rows_.size(); }
  const Outcomes& outcomes() const override {
    return stood_in_for_.empty() ? electorate_->outcomes() : with_stand_ins_;
  }
  void visit(const Request& request, const ConsumerFactory& make_consumer) const override;
  void append_rows(std::size_t query, std::uint32_t voter, std::size_t most,
                   std::vector<VoterRow>& out) const override;
  const SortedPiles* sorted_piles() const override {
    return &electorate_->sorted_piles(execution_);
  }

 protected:
  // Give `removed_masses`, one per query, or `groups`, one per training row.
  HeldOut(const Electorate& electorate, std::vector<std::size_t> rows,
          std::vector<double> removed_masses, std::vector<std::uint64_t> groups,
          Execution execution, std::optional<Matrix> queries);

 private:
  void list_absent_rows(std::span<const std::size_t> point_of_row);
  void list_absent_groups(std::span<const std::size_t> point_of_row);
  void weigh_what_remains();
  void weigh_rest_of_pile(std::span<const std::size_t> places,
                          std::span<const std::uint32_t> party_of_place);
  void visit_some(std::span<const std::size_t> queries, const Demand& demand, std::size_t ranks,
                  const ConsumerFactory& make_consumer) const;

  bool has_groups() const { return !groups_.empty(); }
  std::size_t party_of(std::size_t query) const { return has_groups() ? parties_[query] : query; }
  // Rows with equal keys are absent together.
  std::uint64_t key_of(std::size_t row) const { return has_groups() ? groups_[row] : row; }
  std::span<const Absence> absences_of(std::size_t party) const {
    if (!has_groups()) return {&absences_[party], 1};
    return {&absences_[first_absence_[party]], first_absence_[party + 1] - first_absence_[party]};
  }

  const Electorate* electorate_;
  Execution execution_;
  std::optional<Matrix> queries_;
  std::vector<std::size_t> rows_;    // by query
  std::vector<std::size_t> points_;  // by query
  std::vector<double> removed_masses_;
  std::vector<std::uint64_t> groups_;
  std::vector<std::uint32_t> parties_;         // by query
  std::vector<std::uint64_t> group_of_party_;  // ascending
  std::vector<std::size_t> first_absence_;     // by party
  std::vector<Absence> absences_;              // by party, then by voter
  Outcomes with_stand_ins_;                    // the electorate's, then those of the stand-ins
  std::vector<std::uint32_t> stood_in_for_;    // the voter of each stand-in
};

// Query i is the row rows[i], with removed_masses[i] taken away from it.
class LeaveOneOut final : public HeldOut {
 public:
  LeaveOneOut(const Electorate& electorate, std::vector<std::size_t> rows,
              std::vector<double> removed_masses, Execution execution = {},
              std::optional<Matrix> queries = {});
};

// Query i is the row rows[i], with every row of its group taken away. `groups` has a key for each
// training row. A search goes as many points further as the group has.
class LeaveGroupsOut final : public HeldOut {
 public:
  LeaveGroupsOut(const Electorate& electorate, std::vector<std::size_t> rows,
                 std::vector<std::uint64_t> groups, Execution execution = {},
                 std::optional<Matrix> queries = {});
};

}  // namespace nearvote
