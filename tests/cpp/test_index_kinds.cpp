// Each other kind of index must list the rows that the dense index lists for the same values.

#include <memory>
#include <vector>

#include "check.hpp"
#include "nearvote/bit_index.hpp"
#include "nearvote/neighbors.hpp"
#include "nearvote/radius_table.hpp"
#include "nearvote/revised_index.hpp"
#include "nearvote/sparse_index.hpp"
#include "samples.hpp"

namespace nearvote::test {
namespace {

// These are seeded rows with a few common columns and many rare ones, in every form.
class Cells {
 public:
  Cells(std::size_t rows, std::size_t columns, bool binary, Random& random)
      : rows_(rows), columns_(columns), bytes_(rows * row_bytes()) {
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::uint32_t column = 0; column < columns; ++column) {
        const bool is_stored = random.below(column + 2) == 0;
        const double value = binary ? 1 : random.uniform() - 0.2;
        dense_.push_back(is_stored ? value : 0);
        if (!is_stored) continue;
        stored_columns_.push_back(column);
        stored_values_.push_back(value);
        bytes_[row * row_bytes() + column / 8] |= static_cast<std::uint8_t>(1U << column % 8);
      }
      starts_.push_back(stored_values_.size());
    }
  }

  Matrix dense() const { return {dense_.data(), rows_, columns_}; }
  SparseMatrix sparse() const { return {starts_, stored_columns_, stored_values_, columns_}; }
  BitMatrix bits() const { return {bytes_.data(), rows_, columns_}; }

 private:
  std::size_t row_bytes() const { return (columns_ + 7) / 8; }

  std::size_t rows_;
  std::size_t columns_;
  std::vector<double> dense_;
  std::vector<std::size_t> starts_ = {0};
  std::vector<std::uint32_t> stored_columns_;
  std::vector<double> stored_values_;
  std::vector<std::uint8_t> bytes_;
};

std::vector<std::int64_t> nearest(const PointIndex& index, const QueryRows& queries,
                                  std::size_t k) {
  std::vector<std::int64_t> rows(row_count_of(queries) * k);
  find_neighbors(index, queries, {k, rows});
  return rows;
}

std::vector<std::int64_t> within(const PointIndex& index, const QueryRows& queries, double radius) {
  const RadiusTable table(index, &queries, {&radius, 1}, false);
  std::vector<std::int64_t> rows(table.starts().back());
  table.write(rows, {});
  return rows;
}

void check_same(const PointIndex& index, const QueryRows& queries, const Index& dense,
                const Matrix& dense_queries) {
  for (const std::size_t k : {std::size_t{1}, std::size_t{20}, dense.row_count()}) {
    CHECK(nearest(index, queries, k) == nearest(dense, dense_queries, k));
  }
}

TEST(sparse_rows_have_the_neighbors_of_dense_ones) {
  Random random(1);
  const std::vector<std::pair<SparseMetric, Metric>> metrics{
      {SparseMetric::euclidean, {.p = 2}},
      {SparseMetric::manhattan, {.p = 1}},
      {SparseMetric::cosine, {.form = DistanceForm::cosine}}};
  for (const bool binary : {false, true}) {
    const Cells rows(1500, 300, binary, random);
    const Cells queries(12, 300, binary, random);
    for (const auto& [sparse_metric, metric] : metrics) {
      const Index dense(rows.dense(), {metric});
      for (const SimdLevel level : {SimdLevel::baseline, SimdLevel::avx2, SimdLevel::avx512}) {
        const SparseIndex index(rows.sparse(), sparse_metric, {}, level);
        check_same(index, queries.sparse(), dense, queries.dense());
        CHECK(within(index, queries.sparse(), 1) == within(dense, queries.dense(), 1));
      }
    }
  }
}

TEST(hamming_distance_orders_bits_as_manhattan_distance_does) {
  Random random(2);
  for (const std::size_t columns : {5U, 64U, 777U}) {
    const Cells rows(500, columns, true, random);
    const Cells queries(12, columns, true, random);
    const Index dense(rows.dense(), {.metric = {.p = 1}});
    for (const SimdLevel level : {SimdLevel::baseline, SimdLevel::avx2, SimdLevel::avx512}) {
      check_same(BitIndex(rows.bits(), BitMetric::hamming, {}, level), queries.bits(), dense,
                 queries.dense());
    }
  }
}

TEST(a_revised_index_answers_as_a_new_one) {
  constexpr std::size_t kColumns = 4;
  constexpr std::size_t kBase = 600;
  constexpr std::size_t kAdded = 30;
  constexpr std::size_t kRemoved = 40;
  Random random(3);
  for (const bool binary : {false, true}) {
    const Cells rows(kBase + kAdded, kColumns, binary, random);
    const Cells queries(40, kColumns, binary, random);
    const auto some = [&](std::size_t first, std::size_t end) {
      return std::make_shared<Index>(
          Matrix(rows.dense().row<double>(first), end - first, kColumns));
    };
    std::vector<std::size_t> removed;
    while (removed.size() < kRemoved) removed.push_back(removed.size());
    const RevisedIndex revised(some(0, kBase), removed, some(kBase, kBase + kAdded));
    const auto fresh = some(kRemoved, kBase + kAdded);
    check_same(revised, queries.dense(), *fresh, queries.dense());
    CHECK(within(revised, queries.dense(), 0.3) == within(*fresh, queries.dense(), 0.3));
  }
}

}  // namespace
}  // namespace nearvote::test
