#pragma once

// What stands behind an answer: the rows that voted, their targets, and how far away they are.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "nearvote/neighborhood.hpp"
#include "nearvote/rule.hpp"

namespace nearvote {

// A row share is one training row's part in the answer to one query.
struct RowShare {
  std::uint32_t row;
  double share;
  double distance;
};

// For each query, the `most` rows with the largest shares, ordered by (-share, distance, row), or
// all of them by row if `most` is 0. Class weights multiply the shares, which sum to 1 over all
// rows.
std::vector<std::vector<RowShare>> share_votes(const NeighborhoodSource& source, const Rule& rule,
                                               std::span<const double> class_weights,
                                               std::size_t most);

// queries x targets x levels. A quantile is the least target at or below which lies that much of
// the vote.
void predict_quantiles(const NeighborhoodSource& source, const Rule& rule,
                       std::span<const double> levels, std::span<double> quantiles);

// A distance log passes on the neighbourhoods of another source, which it borrows, and writes down
// each query's mean distance over its first `ranks` ranks. So one search serves both.
class DistanceLog final : public NeighborhoodSource {
 public:
  DistanceLog(const NeighborhoodSource& source, std::size_t ranks, std::span<double> means);

  std::size_t size() const override { return source_->size(); }
  const Outcomes& outcomes() const override { return source_->outcomes(); }
  void visit(const Request& request, const ConsumerFactory& make_consumer) const override;

 private:
  const NeighborhoodSource* source_;
  std::size_t ranks_;
  std::span<double> means_;
};

}  // namespace nearvote
