#pragma once

// What shards of a training set tell each other about a batch of queries. The nearest groups of the
// whole set are among the nearest groups of its shards, so a merge of those loses nothing.

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "nearvote/index.hpp"
#include "nearvote/neighborhood.hpp"

namespace nearvote {

// A position says where a voter ranks. The priority is 0 where ties are shared.
struct Position {
  double distance = 0;
  double priority = 0;
  auto operator<=>(const Position&) const = default;
};

// Shortlists hold a list of entries, nearest first, for each of some queries of a batch. Where ties
// are shared, the voters at one distance merge into one entry per class, or one for regression.
class Shortlists {
 public:
  struct Columns {
    bool shares_ties = true;
    Buffer<std::uint32_t> places = {};  // by list: its query's place in the batch
    Buffer<std::size_t> starts = {0};   // list i has the entries from starts[i] to starts[i + 1]
    Buffer<double> distances = {};
    Buffer<double> masses = {};                 // empty: all 1
    Buffer<double> priorities = {};             // empty where ties are shared
    Outcomes outcomes = {Task::of_classes(0)};  // by entry; every target has its variance
  };

  // Throws std::invalid_argument unless the columns are consistent.
  static Shortlists checked(Columns columns);

  const Columns& columns() const { return columns_; }
  std::size_t size() const { return columns_.places.size(); }
  double mass(std::size_t entry) const {
    return columns_.masses.empty() ? 1.0 : columns_.masses[entry];
  }
  Position position(std::size_t entry) const {
    return {columns_.distances[entry], columns_.shares_ties ? 0 : columns_.priorities[entry]};
  }

  // The distance at which each list's mass reaches `mass`, or infinity if it never does.
  void reaches(double mass, std::span<double> out) const;

 private:
  friend class ShortlistWriter;
  explicit Shortlists(Columns columns) : columns_(std::move(columns)) {}

  Columns columns_;
};

// A shortlist request says which neighbours of each query of a source are wanted.
struct ShortlistRequest {
  std::size_t ranks = 1;
  std::span<const std::uint32_t> places;    // by query: its place in the whole batch
  std::span<const double> limits;           // by query: nothing farther is wanted
  std::span<const double> priorities = {};  // by training row, as the source's electorate has them
};

// The groups that cover each query's first ranks, in no fixed order of the queries. One without any
// gets no list. The source must not report two distances as one, which would make a tie of them.
Shortlists make_shortlists(const NeighborhoodSource& source, const ShortlistRequest& request);

// The same for the union of several shards, with a list for each of the `size` queries, in order.
Shortlists merge_shortlists(std::span<const Shortlists* const> parts, std::size_t size,
                            std::size_t ranks);

// A shortlist source gives `count` lists from `first` on as neighbourhoods, with distances reported
// in `form`. It borrows the lists, which must reach as many ranks as are requested.
class ShortlistSource final : public NeighborhoodSource {
 public:
  ShortlistSource(const Shortlists& lists, std::size_t first, std::size_t count, DistanceForm form);

  std::size_t size() const override { return count_; }
  const Outcomes& outcomes() const override { return lists_->columns().outcomes; }
  void visit(const Request& request, const ConsumerFactory& make_consumer) const override;

 private:
  const Shortlists* lists_;
  std::size_t first_;
  std::size_t count_;
  DistanceForm form_;
};

}  // namespace nearvote
