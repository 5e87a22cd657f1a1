#include "nearvote/distance_index.hpp"

#include <numeric>
#include <utility>

#include "search/distinct_rows.hpp"
#include "search/given_distances.hpp"

namespace nearvote {

DistanceIndex::DistanceIndex(DistanceRows own) : own_(std::move(own)) {
  require_training_shape(own_.rows(), own_.columns());
  require(own_.rows() == own_.columns(), "The distances among the training rows must be square.");
  Buffer<std::uint32_t> rows(own_.rows());
  std::iota(rows.begin(), rows.end(), 0U);
  assign_rows(rows, rows);
}

void DistanceIndex::rank(const QueryRows& queries, const Subset& subset, const Demand& demand,
                         const RankingSinkFactory& make_sink, const Execution& execution) const {
  rank_given_distances(*this, queries_as<DistanceRows>(queries, row_count()), subset, false, demand,
                       make_sink, execution);
}

void DistanceIndex::rank_own(std::span<const std::size_t> points, const Demand& demand,
                             const RankingSinkFactory& make_sink,
                             const Execution& execution) const {
  rank_given_distances(*this, own_, points, true, demand, make_sink, execution);
}

}  // namespace nearvote
