#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "nearvote/point_index.hpp"
#include "nearvote/simd_level.hpp"
#include "nearvote/sparse_matrix.hpp"

namespace nearvote {

enum class SparseMetric : std::uint8_t { cosine, euclidean, manhattan };

class InvertedSearch;

// This is the index of sparse rows. It finds the neighbours that the dense index would find among
// the same rows, in memory that follows the stored cells. It keeps its own copy of the rows, and
// takes its queries as a SparseMatrix.
class SparseIndex final : public PointIndex {
 public:
  // `simd` is a cap on best_simd_level().
  SparseIndex(const SparseMatrix& rows, SparseMetric metric, const Execution& execution = {},
              SimdLevel simd = SimdLevel::avx512);
  ~SparseIndex() override;

  const SparseMatrix& points() const { return points_; }
  std::size_t memory_bytes() const override;
  bool has_remainders() const override { return metric_ == SparseMetric::cosine; }

 private:
  void rank(const QueryRows& queries, const Subset& subset, const Demand& demand,
            const RankingSinkFactory& make_sink, const Execution& execution) const override;
  void rank_own(std::span<const std::size_t> points, const Demand& demand,
                const RankingSinkFactory& make_sink, const Execution& execution) const override;

  SparseMetric metric_;
  Buffer<std::size_t> starts_;
  Buffer<std::uint32_t> columns_;
  Buffer<double> values_;
  SparseMatrix points_;  // a view of the three above
  std::unique_ptr<const InvertedSearch> search_;
};

}  // namespace nearvote
