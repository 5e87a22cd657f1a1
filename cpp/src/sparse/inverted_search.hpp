#pragma once

#include <cstddef>
#include <memory>

#include "nearvote/sparse_index.hpp"

namespace nearvote {

// An inverted search finds neighbours among sparse points, under one metric, through the points
// that store each column. It borrows the points.
class InvertedSearch {
 public:
  InvertedSearch() = default;
  InvertedSearch(const InvertedSearch&) = delete;
  InvertedSearch& operator=(const InvertedSearch&) = delete;
  virtual ~InvertedSearch() = default;

  // With `own_points`, the queries are the points.
  virtual void rank(const SparseMatrix& queries, const Subset& subset, bool own_points,
                    const Demand& demand, const RankingSinkFactory& make_sink,
                    const Execution& execution) const = 0;
  virtual std::size_t memory_bytes() const = 0;
};

std::unique_ptr<InvertedSearch> make_inverted_search(const SparseMatrix& points,
                                                     SparseMetric metric, SimdLevel level,
                                                     const Execution& execution);

}  // namespace nearvote
