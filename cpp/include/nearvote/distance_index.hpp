#pragma once

#include <cstddef>
#include <span>

#include "nearvote/point_index.hpp"

namespace nearvote {

// This is the index of rows that are known only by their distances, whether those were computed
// beforehand or are computed on demand. Each row is a point, and the queries are DistanceRows.
class DistanceIndex final : public PointIndex {
 public:
  // `own` is square: it gives the distances among the training rows.
  explicit DistanceIndex(DistanceRows own);

  std::size_t memory_bytes() const override { return row_table_bytes(); }

 private:
  void rank(const QueryRows& queries, const Subset& subset, const Demand& demand,
            const RankingSinkFactory& make_sink, const Execution& execution) const override;
  void rank_own(std::span<const std::size_t> points, const Demand& demand,
                const RankingSinkFactory& make_sink, const Execution& execution) const override;

  DistanceRows own_;
};

}  // namespace nearvote
