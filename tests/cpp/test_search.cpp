#include <cmath>
#include <limits>
#include <stdexcept>

#include "check.hpp"
#include "nearvote/neighbors.hpp"
#include "oracle.hpp"

namespace nearvote::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Neighbors {
  Neighbors(std::size_t queries, std::size_t count)
      : k(count), rows(queries * count), distances(queries * count) {}
  NeighborTable table() { return {k, rows, distances}; }

  std::size_t k;
  std::vector<std::int64_t> rows;
  std::vector<double> distances;
};

// One table for each k. With `own`, the queries are the rows, and none is its own neighbour.
std::vector<Neighbors> expected_neighbors(const Table& rows, const Table& queries,
                                          const Metric& metric, const std::vector<std::size_t>& ks,
                                          bool own = false) {
  std::vector<Neighbors> tables;
  tables.reserve(ks.size());
  for (const std::size_t k : ks) tables.emplace_back(queries.rows(), k);
  for (std::size_t query = 0; query < queries.rows(); ++query) {
    const auto distances = oracle::distances(rows, queries.row(query), metric);
    const auto ranked = oracle::ranked_rows(distances, own ? std::optional(query) : std::nullopt);
    for (Neighbors& table : tables) {
      for (std::size_t rank = 0; rank < table.k; ++rank) {
        table.rows[query * table.k + rank] = static_cast<std::int64_t>(ranked[rank]);
        table.distances[query * table.k + rank] = distances[ranked[rank]];
      }
    }
  }
  return tables;
}

void check_search(const Sample& sample, const std::vector<IndexOptions>& engines,
                  const std::vector<std::size_t>& ks, std::size_t threads = 1) {
  const auto tables = expected_neighbors(sample.rows, sample.queries, engines[0].metric, ks);
  for (const IndexOptions& options : engines) {
    const Index index(sample.rows.matrix(), options, {threads});
    CHECK(index.simd_level() == options.simd.value_or(best_simd_level()));
    for (const Neighbors& expected : tables) {
      const Context context(sample.name + ", " + describe(options) + ", k = " +
                            std::to_string(expected.k) + ", threads = " + std::to_string(threads));
      Neighbors found(sample.queries.rows(), expected.k);
      find_neighbors(index, sample.queries.matrix(), found.table(), {threads});
      CHECK(found.rows == expected.rows);
      CHECK(found.distances == expected.distances);

      Neighbors bare(sample.queries.rows(), expected.k);
      find_neighbors(index, sample.queries.matrix(), {bare.k, bare.rows}, {threads});
      CHECK(bare.rows == expected.rows);
    }
  }
}

TEST(search_is_exact_on_every_shape_width_and_storage) {
  for (const Shape shape : kShapes) {
    for (const std::size_t columns : {1, 2, 3, 5, 16, 37}) {
      for (const bool as_float : {false, true}) {
        check_search(make_sample(shape, 1100, columns, 12, as_float), every_engine(),
                     {1, 5, 16, 17, 150});
      }
    }
  }
}

TEST(search_is_exact_in_every_metric) {
  for (const double p : {1.0, 1.5, 2.0, 3.0, kInfinity}) {
    for (const Shape shape : {Shape::continuous, Shape::lattice, Shape::far_clusters}) {
      for (const bool as_float : {false, true}) {
        check_search(make_sample(shape, 600, 9, 8, as_float), every_engine({p}), {1, 30});
        check_search(make_sample(shape, 600, 4, 8, as_float), every_engine({p, {2, 0, 0.1, 1}}),
                     {1, 30});
      }
    }
  }
}

TEST(search_is_exact_on_wide_rows) {
  for (const Shape shape : {Shape::continuous, Shape::lattice}) {
    check_search(make_sample(shape, 600, 131, 6, true), every_engine(), {1, 20});
    check_search(make_sample(shape, 150, 700, 6), every_engine(), {10});
  }
}

TEST(search_is_exact_at_sizes_around_leaves_and_blocks) {
  for (const std::size_t rows : {1, 2, 15, 31, 32, 33, 64, 65, 257, 511, 512, 513, 1025}) {
    for (const std::size_t columns : {3, 6}) {
      check_search(make_sample(Shape::continuous, rows, columns, 3), every_engine(),
                   {1, (rows + 1) / 2, rows});
    }
  }
}

TEST(search_is_exact_for_batches_around_the_vector_widths) {
  for (const std::size_t queries : {1, 2, 7, 8, 9, 15, 16, 17, 33, 63, 64, 65, 130}) {
    check_search(make_sample(Shape::continuous, 600, 6, queries), every_engine(), {4});
  }
}

TEST(search_is_exact_on_any_number_of_threads) {
  for (const std::size_t threads : {2, 3, 7}) {
    for (const Shape shape : {Shape::continuous, Shape::lattice}) {
      check_search(make_sample(shape, 10'000, 8, 70), every_engine(), {3, 40}, threads);
    }
  }
}

// Neighbouring queries reuse each other's radius, which only a dense batch brings into play.
TEST(search_is_exact_for_a_dense_batch) {
  for (const Shape shape : {Shape::continuous, Shape::mixed_scales}) {
    check_search(make_sample(shape, 1500, 2, 400), every_engine(), {1, 15, 100}, 2);
  }
}

TEST(search_is_exact_with_the_automatic_algorithm) {
  for (const std::size_t columns : {3, 7, 40}) {
    check_search(make_sample(Shape::continuous, 3000, columns, 10), {IndexOptions()}, {10});
  }
}

TEST(search_is_exact_for_queries_far_outside) {
  Sample sample = make_sample(Shape::continuous, 700, 2, 1, true);
  sample.queries = Table({1e3, 0, -1e9, 1e9, 0.5, 1e14, 1e17, 1e17, -1e60, 0}, 2);
  check_search(sample, every_engine(), {1, 40});
}

TEST(search_leaves_each_row_out_of_its_own_neighbours) {
  for (const Shape shape : kShapes) {
    const Sample sample = make_sample(shape, 150, 3, 1);
    const auto tables = expected_neighbors(sample.rows, sample.rows, {}, {1, 20, 149}, true);
    for (const IndexOptions& options : every_engine()) {
      const Context context(sample.name + ", " + describe(options));
      const Index index(sample.rows.matrix(), options);
      for (const Neighbors& expected : tables) {
        Neighbors found(sample.rows.rows(), expected.k);
        find_own_neighbors(index, found.table());
        CHECK(found.rows == expected.rows);
        CHECK(found.distances == expected.distances);
      }
    }
  }
}

TEST(search_refuses_what_it_cannot_answer) {
  const Table rows({0, 1, 2, 3}, 2);
  CHECK_THROWS(std::invalid_argument, Index(Table({}, 2).matrix()));
  CHECK_THROWS(std::invalid_argument, Index(Table({0, std::nan("")}, 1).matrix()));
  CHECK_THROWS(std::invalid_argument, Index(rows.matrix(), {.metric = {0.5}}));
  CHECK_THROWS(std::invalid_argument, Index(rows.matrix(), {.metric = {2, {1}}}));

  const Index index(rows.matrix());
  const auto search = [&](const Table& queries, Neighbors out) {
    find_neighbors(index, queries.matrix(), out.table());
  };
  CHECK_THROWS(std::invalid_argument, search(rows, {2, 0}));
  CHECK_THROWS(std::invalid_argument, search(rows, {2, 3}));
  CHECK_THROWS(std::invalid_argument, search(rows, {1, 1}));
  CHECK_THROWS(std::invalid_argument, search(Table({0}, 1), {1, 1}));
  CHECK_THROWS(std::invalid_argument, search(Table({0, kInfinity}, 2), {1, 1}));
}

}  // namespace
}  // namespace nearvote::test
