#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "nearvote/point_index.hpp"
#include "nearvote/simd_level.hpp"

namespace nearvote {

// The distance is the number of columns that differ, as a share of all columns (Hamming) or of
// those set in either row (Jaccard). Two rows without a set bit are at distance 0.
enum class BitMetric : std::uint8_t { hamming, jaccard };

// This is the index of rows of bits, such as fingerprints. It keeps its own copy of them, and takes
// its queries as a BitMatrix.
class BitIndex final : public PointIndex {
 public:
  // `simd` is a cap on best_simd_level().
  BitIndex(const BitMatrix& rows, BitMetric metric, const Execution& execution = {},
           SimdLevel simd = SimdLevel::avx512);

  std::size_t columns() const { return columns_; }
  std::size_t memory_bytes() const override;
  // Writes the rows as they were given.
  void copy_rows(std::uint8_t* out) const;

 private:
  void rank(const QueryRows& queries, const Subset& subset, const Demand& demand,
            const RankingSinkFactory& make_sink, const Execution& execution) const override;
  void rank_own(std::span<const std::size_t> points, const Demand& demand,
                const RankingSinkFactory& make_sink, const Execution& execution) const override;
  // Without a matrix, the subset names points.
  void scan(const BitMatrix* queries, const Subset& subset, const Demand& demand,
            const RankingSinkFactory& make_sink, const Execution& execution) const;
  void read_point(std::size_t point, std::span<std::uint32_t> words) const;

  BitMetric metric_;
  SimdLevel simd_level_;
  std::size_t columns_;
  std::size_t words_per_row_;
  Buffer<std::uint32_t> words_;  // [group of points][word][point of the group]
  Buffer<float> set_bits_;       // by point
};

}  // namespace nearvote
