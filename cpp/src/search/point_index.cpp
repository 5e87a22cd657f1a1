#include "nearvote/point_index.hpp"

#include <algorithm>
#include <utility>

#include "search/given_distances.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

Demand feasible(Demand demand, std::size_t points, std::size_t queries) {
  require(demand.count > 0, "At least one neighbour must be asked for.");
  require(demand.masses.empty() || demand.masses.size() == points,
          "There must be one mass per point.");
  require(demand.masses.empty() || demand.mass > 0, "A positive mass must be asked for.");
  require(demand.radii.size() <= 1 || demand.radii.size() == queries,
          "There must be one radius, or one per query.");
  require(std::ranges::all_of(demand.radii, [](double radius) { return radius >= 0; }),
          "A radius must be a number that is not negative.");
  demand.count = std::min(demand.count, points);
  return demand;
}

}  // namespace

void PointIndex::assign_rows(Buffer<std::uint32_t> first_rows,
                             std::span<const std::uint32_t> first_equal) {
  const std::size_t points = first_rows.size();
  const std::size_t rows = first_equal.size();
  if (points == rows) {
    table_.rows = std::move(first_rows);
    return;
  }
  Buffer<std::uint32_t> cursors(rows, 0);  // by first row: a count, then the next place
  for (const std::uint32_t first : first_equal) ++cursors[first];
  table_.starts.assign(points + 1, 0);
  for (std::size_t point = 0; point < points; ++point) {
    const std::uint32_t start = table_.starts[point];
    table_.starts[point + 1] = start + std::exchange(cursors[first_rows[point]], start);
  }
  table_.rows.resize(rows);
  for (std::uint32_t row = 0; row < rows; ++row) table_.rows[cursors[first_equal[row]]++] = row;
}

std::vector<std::size_t> PointIndex::point_of_each_row() const {
  std::vector<std::size_t> point_of_row(row_count());
  for (std::size_t point = 0; point < point_count(); ++point) {
    for (const std::uint32_t row : rows_of(point)) point_of_row[row] = point;
  }
  return point_of_row;
}

void PointIndex::search(const QueryRows& queries, const Subset& subset, const Demand& demand,
                        const RankingSinkFactory& make_sink, const Execution& execution) const {
  const std::size_t count = subset ? subset->size() : row_count_of(queries);
  const Demand valid = feasible(demand, point_count(), count);
  if (const auto* distances = std::get_if<DistanceRows>(&queries)) {
    rank_given_distances(*this, *distances, subset, false, valid, make_sink, execution);
  } else {
    rank(queries, subset, valid, make_sink, execution);
  }
}

void PointIndex::search_own(std::span<const std::size_t> points, const Demand& demand,
                            const RankingSinkFactory& make_sink, const Execution& execution) const {
  rank_own(points, feasible(demand, point_count(), points.size()), make_sink, execution);
}

}  // namespace nearvote
