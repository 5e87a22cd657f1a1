#include "search/given_distances.hpp"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "nearvote/distance_index.hpp"
#include "search/candidate_pool.hpp"
#include "search/stalled.hpp"
#include "support/parallel.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

// A block ranker is one thread's reader of blocks of given distances.
class BlockRanker {
 public:
  BlockRanker(const PointIndex& index, const Demand& demand, bool own_points)
      : index_(&index), demand_(&demand), own_points_(own_points), pool_(demand, own_points) {}

  // Query number `query` is row `row` of its table, and is at `place` in the block.
  Ranking rank(const DistanceBlock& block, std::size_t place, std::size_t query, std::size_t row) {
    row_ = row;
    pool_.start(query, row);
    if (const auto* graph = std::get_if<SparseMatrix>(&block)) {
      offer_edges(graph->row(place));
    } else {
      const auto& matrix = std::get<Matrix>(block);
      matrix.visit([&](const auto* values) { offer_all(values + place * matrix.columns()); });
    }
    return pool_.rank();
  }

 private:
  void offer(double distance, std::size_t point) {
    if (!(distance >= 0)) [[unlikely]] {
      throw std::invalid_argument("The distance from row " + std::to_string(row_) +
                                  " of X to training row " +
                                  std::to_string(index_->rows_of(point)[0]) + " is " +
                                  (std::isnan(distance) ? "NaN." : "negative."));
    }
    pool_.offer(distance, static_cast<std::uint32_t>(point));
  }

  template <class T>
  void offer_all(const T* distances) {
    const std::size_t points = index_->point_count();
    for (std::size_t point = 0; point < points; ++point) {
      offer(static_cast<double>(distances[index_->rows_of(point)[0]]), point);
    }
  }

  void offer_edges(const SparseRow& edges) {
    std::size_t others = 0;
    double mass = 0;
    for (std::size_t j = 0; j < edges.size(); ++j) {
      const std::uint32_t point = edges.columns[j];
      offer(edges.values[j], point);
      if (own_points_ && point == row_) continue;
      ++others;
      mass += demand_->masses.empty() ? 0 : demand_->masses[point];
    }
    // A demand for mass is a little above the ranks that it is for, to allow for rounding.
    constexpr double kMassSlack = 1 + 1e-8;
    const bool suffices =
        demand_->masses.empty() ? others >= demand_->count : mass * kMassSlack >= demand_->mass;
    const bool is_complete = others + (own_points_ ? 1 : 0) == index_->point_count();
    if (suffices || is_complete || demand_->has_radius()) return;
    throw std::invalid_argument(std::to_string(demand_->count) +
                                " neighbors per sample are required, but row " +
                                std::to_string(row_) + " of the precomputed graph has only " +
                                std::to_string(others) + ".");
  }

  const PointIndex* index_;
  const Demand* demand_;
  bool own_points_;
  CandidatePool pool_;
  std::size_t row_ = 0;
};

void require_fit(const DistanceBlock& block, std::size_t queries, const PointIndex& index) {
  const auto has_shape = [&](const auto& table) {
    return table.rows() == queries && table.columns() == index.row_count();
  };
  require(std::visit(has_shape, block), "There must be one distance per query and training row.");
  require(std::holds_alternative<Matrix>(block) || dynamic_cast<const DistanceIndex*>(&index),
          "Only an index of distances takes a graph.");
}

}  // namespace

void rank_given_distances(const PointIndex& index, const DistanceRows& distances,
                          const Subset& subset, bool own_points, const Demand& demand,
                          const RankingSinkFactory& make_sink, const Execution& execution) {
  constexpr std::size_t kQueriesPerTask = 8;
  const std::size_t count = subset ? subset->size() : distances.rows();
  std::vector<std::size_t> rows;
  for (std::size_t first = 0; first < count; first += rows.size()) {
    rows.resize(std::min(distances.rows_per_block(), count - first));
    for (std::size_t i = 0; i < rows.size(); ++i)
      rows[i] = subset ? (*subset)[first + i] : first + i;
    const Execution of_block = stalled_at(first, count, execution);
    distances.lend(rows, [&](const DistanceBlock& block) {
      require_fit(block, rows.size(), index);
      run_workers(ceil_div(rows.size(), kQueriesPerTask), of_block, [&](Worker& worker) {
        const RankingSink sink = make_sink();
        BlockRanker ranker(index, demand, own_points);
        while (const auto task = worker.next_task()) {
          const std::size_t end = std::min(rows.size(), (*task + 1) * kQueriesPerTask);
          for (std::size_t i = *task * kQueriesPerTask; i < end; ++i) {
            sink(first + i, ranker.rank(block, i, first + i, rows[i]));
          }
        }
      });
    });
  }
}

}  // namespace nearvote
