#pragma once

// Bins: a few points that stand for many rows, so that a k of thousands costs a few of them.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "nearvote/evidence.hpp"
#include "nearvote/point_index.hpp"
#include "nearvote/simd_level.hpp"

namespace nearvote {

inline constexpr std::size_t kMaxBins = std::size_t{1} << 16;
inline constexpr std::size_t kMaxBinAxes = 128;

// A bin index has a point at the centre of each bin, and the bin's rows as that point's pile. It
// takes float32 queries, under the Euclidean distance, by count or by mass.
class BinIndex final : public PointIndex {
 public:
  // `centres` are float32, and ascend along the first axis. Each bin must have a row. Throws
  // std::invalid_argument otherwise.
  BinIndex(const Matrix& centres, std::span<const std::int32_t> bin_of_row);

  std::size_t memory_bytes() const override;

  // Writes each row's nearest bin. Of several that are equally near, it is the first.
  void find_bins(const Matrix& rows, std::span<std::int32_t> bins,
                 const Execution& execution = {}) const;

 private:
  void rank(const QueryRows& queries, const Subset& subset, const Demand& demand,
            const RankingSinkFactory& make_sink, const Execution& execution) const override;
  void rank_own(std::span<const std::size_t> points, const Demand& demand,
                const RankingSinkFactory& make_sink, const Execution& execution) const override;

  std::size_t axes_;
  Buffer<float> centres_;  // row-major, and filled to a whole group with centres at infinity
  SimdLevel simd_level_ = best_simd_level();
};

// The centres of at most `count` bins for these float32 rows, row-major and ascending along the
// first axis. They depend on the order of the rows, but on neither the CPU nor the threads.
std::vector<float> cut_bins(const Matrix& rows, std::span<const double> masses, std::size_t count,
                            const Execution& execution = {});

// For each query of a source over bins, the `most` rows that lie nearest to it among those of its
// weightiest bins, largest share first. `rows` and `queries` are their own float32 coordinates.
std::vector<std::vector<RowShare>> nearest_binned_rows(const NeighborhoodSource& source,
                                                       const Rule& rule,
                                                       std::span<const double> class_weights,
                                                       std::size_t most, const Matrix& rows,
                                                       const Matrix& queries);

}  // namespace nearvote
