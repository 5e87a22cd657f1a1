#include "nearvote/sparse_index.hpp"

#include <algorithm>
#include <utility>

#include "search/distinct_rows.hpp"
#include "sparse/inverted_search.hpp"

namespace nearvote {

SparseIndex::SparseIndex(const SparseMatrix& rows, SparseMetric metric, const Execution& execution,
                         SimdLevel simd)
    : metric_(metric) {
  require_training_shape(rows.rows(), rows.columns());
  const std::size_t row_size = rows.cells().size() / rows.rows();
  const auto hash = [&](std::uint32_t row) {
    return 3 * hash_of_bytes(rows.row(row).columns) + hash_of_bytes(rows.row(row).values);
  };
  const auto equal = [&](std::uint32_t a, std::uint32_t b) {
    return std::ranges::equal(rows.row(a).columns, rows.row(b).columns) &&
           std::ranges::equal(rows.row(a).values, rows.row(b).values);
  };
  DistinctRows distinct = find_distinct_rows(rows.rows(), row_size, hash, equal, execution);

  const std::size_t points = distinct.first_rows.size();
  starts_.assign(points + 1, 0);
  for (std::size_t point = 0; point < points; ++point) {
    starts_[point + 1] = starts_[point] + rows.row(distinct.first_rows[point]).size();
  }
  columns_.resize(starts_.back());
  values_.resize(starts_.back());
  parallel_ranges(points, row_size, execution, [&](std::size_t begin, std::size_t end) {
    for (std::size_t point = begin; point < end; ++point) {
      const SparseRow row = rows.row(distinct.first_rows[point]);
      std::ranges::copy(row.columns, columns_.data() + starts_[point]);
      std::ranges::copy(row.values, values_.data() + starts_[point]);
    }
  });
  points_ = SparseMatrix(starts_, columns_, values_, rows.columns());
  assign_rows(std::move(distinct.first_rows), distinct.first_equal);
  search_ = make_inverted_search(points_, metric, std::min(simd, best_simd_level()), execution);
}

SparseIndex::~SparseIndex() = default;

std::size_t SparseIndex::memory_bytes() const {
  return row_table_bytes() + bytes_of(starts_, columns_, values_) + search_->memory_bytes();
}

void SparseIndex::rank(const QueryRows& queries, const Subset& subset, const Demand& demand,
                       const RankingSinkFactory& make_sink, const Execution& execution) const {
  const auto& matrix = queries_as<SparseMatrix>(queries, points_.columns());
  search_->rank(matrix, subset, false, demand, make_sink, execution);
}

void SparseIndex::rank_own(std::span<const std::size_t> points, const Demand& demand,
                           const RankingSinkFactory& make_sink, const Execution& execution) const {
  search_->rank(points_, points, true, demand, make_sink, execution);
}

}  // namespace nearvote
