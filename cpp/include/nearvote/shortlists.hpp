#pragma once

// What shards of a training set tell each other about a batch of queries. The nearest groups of the
// whole set are among the nearest groups of its shards, so a merge of those loses nothing.

#include <compare>
#include <cstddef>
#include <span>
#include <vector>

#include "nearvote/electorate.hpp"
#include "nearvote/index.hpp"
#include "nearvote/neighborhood.hpp"

namespace nearvote {

// Where a voter ranks. The priority is 0 where ties are shared.
struct Position {
  double distance = 0;
  double priority = 0;
  auto operator<=>(const Position&) const = default;
};

// A list of entries for each query, nearest first. Where ties are shared, the voters at one
// distance merge into one entry per class, or one in all for regression.
class Shortlists {
 public:
  struct Columns {
    bool shares_ties = true;
    Buffer<std::size_t> starts = {0};  // query i has the entries from starts[i] to starts[i + 1]
    Buffer<double> distances = {};
    Buffer<double> masses = {};
    Buffer<double> priorities = {};             // empty where ties are shared
    Outcomes outcomes = {Task::of_classes(0)};  // by entry; every target has its variance
  };

  // Throws std::invalid_argument unless the columns are consistent.
  explicit Shortlists(Columns columns);

  const Columns& columns() const { return columns_; }
  std::size_t size() const { return columns_.starts.size() - 1; }
  std::size_t memory_bytes() const;
  Position position(std::size_t entry) const {
    return {columns_.distances[entry], columns_.shares_ties ? 0 : columns_.priorities[entry]};
  }

  // Where each list's mass reaches `mass`; at an infinite distance if it never does.
  std::vector<Position> positions_at(double mass) const;
  // Of each list, the entries beyond `after` and up to `until`.
  Shortlists between(std::span<const Position> after, std::span<const Position> until) const;
  // A batch of `size` queries, in which list i answers query places[i]. The places ascend.
  Shortlists spread(std::span<const std::size_t> places, std::size_t size) const;

 private:
  Columns columns_;
};

// The groups that cover the first `ranks` ranks of each query of `source`, which draws on
// `electorate`. Its index must have DistanceForm::plain: the other forms can round two distances
// to one value, which would make a tie of them.
Shortlists make_shortlists(const Electorate& electorate, const NeighborhoodSource& source,
                           std::size_t ranks);

// The same for the union of several shards, from their lists for one batch.
Shortlists merge_shortlists(std::span<const Shortlists* const> parts, std::size_t ranks);

// The neighbourhoods of `count` queries from `first` on, with distances reported in `form`. Borrows
// the lists, which must reach as many ranks as are requested.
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
