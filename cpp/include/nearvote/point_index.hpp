#pragma once

// What every kind of index offers to the layers above it.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "nearvote/buffer.hpp"
#include "nearvote/execution.hpp"
#include "nearvote/query_rows.hpp"

namespace nearvote {

// A screen sees a query's number and candidates before they are ranked: its neighbours and a few
// more points, in no order. It returns true if the query needs no ranking. All threads call it.
using Screen = std::function<bool(std::size_t, std::span<const std::uint32_t>)>;

// A watch sees a query's number, and a plain distance that none of its neighbours is beyond. If it
// returns true, the query is not screened and its ranking has distances. An index that does not ask
// the watch about a query must treat it that way. All threads call it.
using Watch = std::function<bool(std::size_t, double)>;

// A demand says how far a search must go: to `count` points; where `masses` is given, to a total of
// `mass`; or, where `radii` is given, through every point whose reported distance is at most the
// query's radius.
struct Demand {
  std::size_t count = 1;
  bool distances = false;
  std::span<const double> masses = {};  // by point
  double mass = 0;
  const Screen* screen = nullptr;      // a shortcut, which an index is free to ignore
  std::span<const double> radii = {};  // one for all queries, or one by query number
  bool takes_remainder = false;        // whether a ranking may end in a Remainder
  const Watch* watch = nullptr;        // for the dense index alone
  // By query number, or empty. A search by count or mass may stop short at its query's ceiling:
  // the ranking is then right through that reported distance, and means nothing beyond it.
  std::span<const double> ceilings = {};

  bool has_radius() const { return !radii.empty(); }
  double radius(std::size_t query) const { return radii[radii.size() == 1 ? 0 : query]; }
};

// A remainder is a last tie that is too large to list, such as the texts that share no word with a
// query: every point that is not `outside`.
struct Remainder {
  double distance = 0;
  std::span<const std::uint32_t> outside =
      {};  // ascending; the ranking's listed points are among them
};

// A ranking lists a query's nearest points in exact order. Up to the one that meets the demand, and
// through every point at that same distance, none is missing. A search by mass may list some more.
// A search by radius lists no more, and may list none.
struct Ranking {
  std::span<const std::uint32_t> points;
  const std::uint8_t* tied = nullptr;    // tied[i]: as far as point i - 1; null where none is
  const double* distances = nullptr;     // null unless demanded
  const Remainder* remainder = nullptr;  // farther than the listed points, which may then be none

  bool is_tied(std::size_t i) const { return tied && tied[i] != 0; }
  // The end of the run of equally distant points that starts at `begin`.
  std::size_t end_of_tie(std::size_t begin) const {
    std::size_t end = begin + 1;
    while (end < points.size() && is_tied(end)) ++end;
    return end;
  }
};

// Each thread makes one sink, and calls it with a query's number and ranking, in no fixed order.
using RankingSink = std::function<void(std::size_t, const Ranking&)>;
using RankingSinkFactory = std::function<RankingSink()>;

// The places of the rows that are to be searched for, or nothing for all of them. A query's number
// is its place in this list.
using Subset = std::optional<std::span<const std::size_t>>;

// A row table lists the training rows point by point.
struct RowTable {
  Buffer<std::uint32_t> rows;
  Buffer<std::uint32_t> starts;  // by point, and one past the last; empty where each has one row
};

// A point index is an exact search structure over training rows. It holds them as "points": each
// row belongs to one point, and the rows of a point are equal, so they cost one distance. It never
// changes after construction, so threads may share it.
class PointIndex {
 public:
  PointIndex(const PointIndex&) = delete;
  PointIndex& operator=(const PointIndex&) = delete;
  virtual ~PointIndex() = default;

  std::size_t row_count() const { return table_.rows.size(); }
  std::size_t point_count() const {
    return has_duplicates() ? table_.starts.size() - 1 : row_count();
  }
  bool has_duplicates() const { return !table_.starts.empty(); }
  // The rows ascend, and there is at least one.
  std::span<const std::uint32_t> rows_of(std::size_t point) const {
    if (!has_duplicates()) return {&table_.rows[point], 1};
    return {&table_.rows[table_.starts[point]], table_.starts[point + 1] - table_.starts[point]};
  }
  const RowTable& row_table() const { return table_; }
  std::vector<std::size_t> point_of_each_row() const;

  virtual std::size_t memory_bytes() const = 0;
  // Whether a ranking may end in a Remainder, if the demand takes one.
  virtual bool has_remainders() const { return false; }

  // Ranks the points for new queries. Throws std::invalid_argument unless they are of the kind and
  // width that this index takes.
  void search(const QueryRows& queries, const Subset& subset, const Demand& demand,
              const RankingSinkFactory& make_sink, const Execution& execution = {}) const;

  // The same with some of the points as queries. A query's own point is ranked like any other, but
  // does not count towards the demand.
  void search_own(std::span<const std::size_t> points, const Demand& demand,
                  const RankingSinkFactory& make_sink, const Execution& execution = {}) const;

 protected:
  PointIndex() = default;

  // Point i holds the row `first_rows[i]` and every row whose `first_equal` is that row.
  void assign_rows(Buffer<std::uint32_t> first_rows, std::span<const std::uint32_t> first_equal);
  void assign_rows(RowTable table) { table_ = std::move(table); }
  std::size_t row_table_bytes() const { return bytes_of(table_.rows, table_.starts); }

 private:
  // These two get a valid demand, whose count is at most point_count().
  virtual void rank(const QueryRows& queries, const Subset& subset, const Demand& demand,
                    const RankingSinkFactory& make_sink, const Execution& execution) const = 0;
  virtual void rank_own(std::span<const std::size_t> points, const Demand& demand,
                        const RankingSinkFactory& make_sink, const Execution& execution) const = 0;

  RowTable table_;
};

}  // namespace nearvote
