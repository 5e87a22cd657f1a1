#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "nearvote/index.hpp"
#include "nearvote/neighborhood.hpp"

namespace nearvote {

// Row facts are what is known of each training row beside its place. Give labels or targets.
struct RowFacts {
  std::size_t class_count = 0;
  std::span<const std::int32_t> labels = {};
  std::size_t target_count = 0;
  std::span<const double> targets = {};
  std::span<const double> masses = {};  // empty: all 1
  // Among equally distant rows the lower priority ranks first. Empty: they share their ranks.
  std::span<const double> priorities = {};
};

class BlocTree;
template <class Value>
class MadeOnDemand;

// A turnout says what voters a point has. Each kind has the bits of the simpler ones.
enum class Turnout : std::uint8_t {
  one_row = 0,    // one voter, of mass 1
  one_voter = 1,  // of any positive mass
  any = 3,
};

// An electorate holds the voters at each point of an index, which must outlive it. Where ties are
// shared, the rows of a point merge into one voter per class, or one in all for regression, so a
// pile of duplicates costs no more than a single row.
//
// Voter i is the first voter of point i, so that a ranking of points with one voter each is already
// a list of voters. The further voters are numbered after all the first ones.
class Electorate {
 public:
  Electorate(const PointIndex& index, const RowFacts& facts, const Execution& execution = {});

  const PointIndex& index() const { return *index_; }
  const Outcomes& outcomes() const { return outcomes_; }
  bool shares_ties() const { return priorities_.empty(); }
  double priority(std::size_t voter) const { return priorities_[voter]; }
  double mass(std::size_t voter) const { return masses_.empty() ? 1.0 : masses_[voter]; }

  // A turnout that covers each of the points.
  Turnout turnout_of(std::span<const std::uint32_t> points) const {
    if (turnouts_.empty()) return greatest_turnout_;
    unsigned bits = 0;
#pragma GCC unroll 8
    for (const std::uint32_t point : points) bits |= static_cast<unsigned>(turnouts_[point]);
    return static_cast<Turnout>(bits);
  }
  // A point's further voters run up to the next point's first, in order of priority.
  std::uint32_t first_further(std::uint32_t point) const {
    return first_further_.empty() ? 0 : first_further_[point];
  }
  template <class Function>
  void for_each_voter(std::uint32_t point, Function function) const {
    const std::uint32_t end = first_further(point + 1);
    function(point);
    for (std::uint32_t voter = first_further(point); voter < end; ++voter) function(voter);
  }
  std::uint32_t voter_of(std::size_t row, std::size_t point) const {
    return voter_of_row_.empty() ? static_cast<std::uint32_t>(point) : voter_of_row_[row];
  }
  bool is_at(std::uint32_t voter, std::size_t point) const {
    const auto place = static_cast<std::uint32_t>(point);
    return voter == place || (voter >= first_further(place) && voter < first_further(place + 1));
  }
  std::size_t voter_count() const {
    return masses_.empty() ? index_->point_count() : masses_.size();
  }
  // No set of this many points has more voters.
  std::size_t most_voters_at(std::size_t points) const {
    return std::min(points * most_voters_of_a_point_, voter_count());
  }

  // Null unless the index has remainders. The outcomes may then go on past those of the voters.
  const BlocTree* blocs() const { return blocs_.get(); }

  // Whether a voter may stand for several rows.
  bool merges_rows() const { return shares_ties() && index_->has_duplicates(); }
  // The rows behind a voter, heaviest first, and then ascending.
  std::span<const std::uint32_t> rows_of(std::uint32_t voter) const {
    if (first_row_.empty()) return index_->rows_of(voter);
    return {&rows_by_voter_[first_row_[voter]], first_row_[voter + 1] - first_row_[voter]};
  }
  VoterRow row_of(std::uint32_t voter, std::uint32_t row) const {
    const std::size_t width = outcomes_.task.targets_per_row();
    if (!merges_rows()) return {row, mass(voter), outcomes_.targets.data() + voter * width};
    return {row, row_masses_.empty() ? 1.0 : row_masses_[row], row_targets_.data() + row * width};
  }

  // The first call sorts the piles.
  const SortedPiles& sorted_piles(const Execution& execution) const;

  // Far enough for the request, even if that many points or that much mass on the way is absent.
  Demand demand_for(const Request& request, std::size_t absent_points = 0,
                    double absent_mass = 0) const;

 private:
  void add_lone_voter(std::size_t point, const RowFacts& facts);
  void add_voter(std::span<std::uint32_t> rows, const RowFacts& facts);
  void add_voters_of_piles(const RowFacts& facts, const Execution& execution);
  void weigh_points();
  void note_turnouts();

  const PointIndex* index_;
  Outcomes outcomes_;
  Buffer<double> masses_;
  Buffer<double> priorities_;
  Buffer<std::uint32_t> first_further_;  // by point; empty where each has one voter
  Buffer<std::uint32_t> voter_of_row_;
  Buffer<std::uint32_t> rows_by_voter_;
  Buffer<std::uint32_t> first_row_;  // by voter; empty where each point has one row
  Buffer<double> row_masses_;
  Buffer<double> row_targets_;
  Buffer<double> point_masses_;  // empty where they are those of the voters
  Buffer<Turnout> turnouts_;     // by point; empty where most have the greatest
  Turnout greatest_turnout_ = Turnout::one_row;
  std::shared_ptr<const BlocTree> blocs_;
  std::shared_ptr<const MadeOnDemand<SortedPiles>> sorted_piles_;
  std::size_t most_voters_of_a_point_ = 1;
  double lightest_point_ = 1;
  double mean_point_mass_ = 1;
};

// A query batch gives the neighbourhoods of new queries. It borrows the electorate and the queries.
class QueryBatch final : public NeighborhoodSource {
 public:
  QueryBatch(const Electorate& electorate, QueryRows queries, Execution execution = {});

  std::size_t size() const override { return row_count_of(queries_); }
  const Outcomes& outcomes() const override { return electorate_->outcomes(); }
  void visit(const Request& request, const ConsumerFactory& make_consumer) const override;
  void append_rows(std::size_t query, std::uint32_t voter, std::size_t most,
                   std::vector<VoterRow>& out) const override;
  const SortedPiles* sorted_piles() const override {
    return &electorate_->sorted_piles(execution_);
  }

 private:
  const Electorate* electorate_;
  QueryRows queries_;
  Execution execution_;
};

}  // namespace nearvote
