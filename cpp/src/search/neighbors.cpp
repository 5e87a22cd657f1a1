#include "nearvote/neighbors.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "support/require.hpp"

namespace nearvote {
namespace {

// A table writer is a sink that turns each ranking of points into one row of the table.
class TableWriter {
 public:
  TableWriter(const PointIndex& index, const NeighborTable& out, bool skips_own_row)
      : index_(&index), out_(out), skips_own_row_(skips_own_row) {}

  void operator()(std::size_t query, const Ranking& ranking) {
    std::size_t place = query * out_.k;
    const std::size_t stop = place + out_.k;
    for (std::size_t begin = 0, end = 0; place < stop; begin = end) {
      if (begin == ranking.points.size()) {
        write_remainder(query, *ranking.remainder, place, stop);
        return;
      }
      end = ranking.end_of_tie(begin);
      const auto group = ranking.points.subspan(begin, end - begin);
      for (const std::uint32_t row : lowest_rows(group, stop - place + 1)) {
        if (place == stop) break;
        if (skips_own_row_ && row == query) continue;
        if (ranking.distances) out_.distances[place] = ranking.distances[begin];
        out_.rows[place++] = row;
      }
    }
  }

 private:
  void write_remainder(std::size_t query, const Remainder& remainder, std::size_t place,
                       std::size_t stop) {
    if (point_of_row_.empty()) point_of_row_ = index_->point_of_each_row();
    for (std::uint32_t row = 0; place < stop; ++row) {
      if (std::ranges::binary_search(remainder.outside, point_of_row_[row])) continue;
      if (skips_own_row_ && row == query) continue;
      if (!out_.distances.empty()) out_.distances[place] = remainder.distance;
      out_.rows[place++] = row;
    }
  }

  // Ascending, and beginning with the `count` lowest rows of these points.
  std::span<const std::uint32_t> lowest_rows(std::span<const std::uint32_t> points,
                                             std::size_t count) {
    if (points.size() == 1) return index_->rows_of(points[0]);
    merged_.clear();
    for (const std::uint32_t point : points) {
      const auto rows = index_->rows_of(point);
      merged_.insert(merged_.end(), rows.data(), rows.data() + std::min(count, rows.size()));
    }
    std::ranges::sort(merged_);
    return merged_;
  }

  const PointIndex* index_;
  NeighborTable out_;
  bool skips_own_row_;
  std::vector<std::uint32_t> merged_;
  std::vector<std::size_t> point_of_row_;  // made for the first remainder
};

Demand demand_for(const NeighborTable& out, std::size_t queries, std::size_t available) {
  if (out.k < 1 || out.k > available) {
    throw std::invalid_argument("k = " + std::to_string(out.k) + " must lie between 1 and n = " +
                                std::to_string(available) + ", the number of rows to choose from.");
  }
  require(out.rows.size() == queries * out.k &&
              (out.distances.empty() || out.distances.size() == out.rows.size()),
          "The output must hold k entries per query.");
  return {.count = out.k, .distances = !out.distances.empty(), .takes_remainder = true};
}

}  // namespace

void find_neighbors(const PointIndex& index, const QueryRows& queries, const NeighborTable& out,
                    const Execution& execution) {
  const Demand demand = demand_for(out, row_count_of(queries), index.row_count());
  index.search(queries, {}, demand, [&] { return TableWriter(index, out, false); }, execution);
}

void find_own_neighbors(const PointIndex& index, const NeighborTable& out,
                        const Execution& execution) {
  const Demand demand = demand_for(out, index.row_count(), index.row_count() - 1);
  index.search_own(
      index.point_of_each_row(), demand, [&] { return TableWriter(index, out, true); }, execution);
}

}  // namespace nearvote
