#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "nearvote/index.hpp"
#include "nearvote/neighborhood.hpp"

namespace nearvote {

// What is known of each training row beside its place. Give labels or targets.
struct RowFacts {
  std::size_t class_count = 0;
  std::span<const std::int32_t> labels = {};
  std::size_t target_count = 0;
  std::span<const double> targets = {};
  std::span<const double> masses = {};  // empty: all 1
  // Among equally distant rows the lower priority ranks first. Empty: they share their ranks.
  std::span<const double> priorities = {};
};

// The voters at each point of an index, which must outlive it. Where ties are shared, the rows of
// a point merge into one voter per class, or one in all for regression, so a pile of duplicates
// costs no more than a single row.
class Electorate {
 public:
  Electorate(const PointIndex& index, const RowFacts& facts, const Execution& execution = {});

  const PointIndex& index() const { return *index_; }
  const Outcomes& outcomes() const { return outcomes_; }
  bool shares_ties() const { return priorities_.empty(); }
  double priority(std::size_t voter) const { return priorities_[voter]; }
  double mass(std::size_t voter) const { return masses_.empty() ? 1.0 : masses_[voter]; }

  // Voter i is point i, with mass 1.
  bool is_plain() const { return first_voter_.empty() && masses_.empty(); }
  // A point's voters run up to the next point's first, in order of priority.
  std::uint32_t first_voter(std::uint32_t point) const {
    return first_voter_.empty() ? point : first_voter_[point];
  }
  std::uint32_t voter_of(std::size_t row, std::size_t point) const {
    return voter_of_row_.empty() ? static_cast<std::uint32_t>(point) : voter_of_row_[row];
  }
  // Whether a voter may average the targets of several rows. Only then are the rows' own kept.
  bool blends_targets() const { return !row_targets_.empty(); }
  double row_mass(std::size_t row) const { return row_masses_.empty() ? 1.0 : row_masses_[row]; }
  double row_target(std::size_t row, std::size_t target) const {
    return row_targets_[row * outcomes_.target_count + target];
  }

  Demand demand_for(const Request& request) const;

 private:
  void add_voter(std::span<const std::uint32_t> rows, const RowFacts& facts);
  void add_voters_of_piles(const RowFacts& facts, const Execution& execution);
  void weigh_points();

  const PointIndex* index_;
  Outcomes outcomes_;
  Buffer<double> masses_;
  Buffer<double> priorities_;
  Buffer<std::uint32_t> first_voter_;
  Buffer<std::uint32_t> voter_of_row_;
  Buffer<double> row_masses_;
  Buffer<double> row_targets_;
  Buffer<double> point_masses_;
  double lightest_point_ = 1;
  double mean_point_mass_ = 1;
};

// The neighbourhoods of new queries. Borrows the electorate and the queries.
class QueryBatch final : public NeighborhoodSource {
 public:
  QueryBatch(const Electorate& electorate, const QueryRows& queries, Execution execution = {});

  std::size_t size() const override { return row_count_of(queries_); }
  const Outcomes& outcomes() const override { return electorate_->outcomes(); }
  void visit(const Request& request, const ConsumerFactory& make_consumer) const override;

 private:
  const Electorate* electorate_;
  QueryRows queries_;
  Execution execution_;
};

// An absence is what leaving a row out does to one query's voters: `voter` keeps `remaining_mass`,
// and speaks through the outcome of `stand_in`.
struct Absence {
  static constexpr std::uint32_t kNobody = UINT32_MAX;
  std::uint32_t voter = kNobody;
  std::uint32_t stand_in = kNobody;
  double remaining_mass = 0;
};

// The neighbourhoods of training rows, each with removed_masses[i] taken away from rows[i].
class LeaveOneOut final : public NeighborhoodSource {
 public:
  LeaveOneOut(const Electorate& electorate, std::vector<std::size_t> rows,
              std::vector<double> removed_masses, Execution execution = {});

  std::size_t size() const override { return rows_.size(); }
  const Outcomes& outcomes() const override {
    return electorate_->blends_targets() ? blended_ : electorate_->outcomes();
  }
  void visit(const Request& request, const ConsumerFactory& make_consumer) const override;

 private:
  void blend_the_rest_of_piles();
  void blend_the_rest_of_pile(std::span<const std::size_t> queries);

  const Electorate* electorate_;
  std::vector<std::size_t> rows_;
  std::vector<std::size_t> points_;
  std::vector<double> removed_masses_;
  std::vector<Absence> absences_;  // by query
  Outcomes blended_;  // the electorate's, then each pile's without the row that is left out
  Execution execution_;
};

}  // namespace nearvote
