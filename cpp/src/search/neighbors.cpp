#include "nearvote/neighbors.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "support/require.hpp"

namespace nearvote {
namespace {

// Turns a ranking of points into one row of the table.
class TableWriter {
 public:
  TableWriter(const Index& index, const NeighborTable& out, bool skips_own_row)
      : index_(&index), out_(out), skips_own_row_(skips_own_row) {}

  void operator()(std::size_t query, const Ranking& ranking) {
    std::size_t place = query * out_.k;
    const std::size_t stop = place + out_.k;
    for (std::size_t begin = 0, end = 0; place < stop; begin = end) {
      ++end;
      while (ranking.tied && end < ranking.points.size() && ranking.tied[end]) ++end;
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

  const Index* index_;
  NeighborTable out_;
  bool skips_own_row_;
  std::vector<std::uint32_t> merged_;
};

void fill_table(const Index& index, const Queries& queries, const NeighborTable& out,
                const Execution& execution) {
  const std::size_t available = index.row_count() - (queries.own_points ? 1 : 0);
  if (out.k < 1 || out.k > available) {
    throw std::invalid_argument("k = " + std::to_string(out.k) + " must lie between 1 and n = " +
                                std::to_string(available) + ", the number of rows to choose from.");
  }
  require(out.rows.size() == queries.size() * out.k &&
              (out.distances.empty() || out.distances.size() == out.rows.size()),
          "The output must hold k entries per query.");
  index.search(
      queries, {.count = out.k, .distances = !out.distances.empty()},
      [&] { return TableWriter(index, out, queries.own_points); }, execution);
}

}  // namespace

void find_neighbors(const Index& index, const Matrix& queries, const NeighborTable& out,
                    const Execution& execution) {
  fill_table(index, {queries}, out, execution);
}

void find_own_neighbors(const Index& index, const NeighborTable& out, const Execution& execution) {
  const std::vector<std::size_t> points = index.point_of_each_row();
  fill_table(index, {index.points(), points, true}, out, execution);
}

}  // namespace nearvote
