#include "nearvote/index.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "nearvote/arithmetic.hpp"
#include "search/duplicates.hpp"
#include "search/engine.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

constexpr double kMaxFeatureWeight = 1e100;
// Queries are put in leaf order this many at a time, which bounds the memory for it.
constexpr std::size_t kQueriesPerRound = std::size_t{1} << 20;

void require_valid(const Matrix& rows, const Metric& metric) {
  require(rows.rows() > 0 && rows.columns() > 0, "The training data is empty.");
  require(rows.rows() <= kMaxRows, "At most 2,147,483,647 training rows are supported.");
  require(rows.columns() <= kMaxColumns, "At most 1,048,576 columns are supported.");
  require(metric.p >= 1, "The Minkowski exponent p must be at least 1.");
  require(metric.weights.empty() || metric.weights.size() == rows.columns(),
          "There must be one feature weight per column.");
  for (const double weight : metric.weights) {
    require(weight >= 0 && weight <= kMaxFeatureWeight,
            "Feature weights must lie between 0 and 1e100.");
  }
}

void store_points(PointSet& set, const Matrix& rows, std::span<const std::uint32_t> order,
                  const Execution& execution) {
  const std::size_t columns = rows.columns();
  set.storage.resize(order.size() * rows.row_bytes());
  rows.visit([&]<class T>(const T* values) {
    T* stored = reinterpret_cast<T*>(set.storage.data());
    parallel_ranges(order.size(), columns, execution, [&](std::size_t begin, std::size_t end) {
      constexpr std::size_t kPrefetchAhead = 16;
      for (std::size_t i = begin; i < end; ++i) {
        __builtin_prefetch(values + order[std::min(i + kPrefetchAhead, end - 1)] * columns);
        std::copy_n(values + order[i] * columns, columns, stored + i * columns);
      }
    });
    set.points = Matrix(stored, order.size(), columns);
  });
  set.outgrows_float32 = set.frame.blurs(set.points);
}

}  // namespace

Index::Index(const Matrix& rows, const IndexOptions& options, const Execution& execution)
    : simd_level_(std::min(options.simd.value_or(SimdLevel::avx512), best_simd_level())) {
  const DefaultArithmetic arithmetic;
  require_valid(rows, options.metric);
  require_finite(rows, execution);

  const Buffer<std::uint32_t> first_equal = first_equal_rows(rows, execution);
  Buffer<std::uint32_t> order(rows.rows());
  std::size_t distinct = 0;
  for (std::uint32_t row = 0; row < rows.rows(); ++row) {
    order[distinct] = row;
    distinct += first_equal[row] == row ? 1 : 0;
  }
  order.resize(distinct);

  const Frame frame(rows, order, options.metric);
  point_set_ = std::make_unique<PointSet>(
      PointSet{options.metric, frame, Partition(rows, frame, order, execution)});
  store_points(*point_set_, rows, order, execution);

  assign_rows(std::move(order), first_equal);

  ChosenEngine chosen = choose_engine(*point_set_, options, simd_level_, execution);
  engine_ = std::move(chosen.engine);
  algorithm_ = chosen.algorithm;
}

Index::~Index() = default;

const Matrix& Index::points() const { return point_set_->points; }

std::size_t Index::memory_bytes() const {
  return row_table_bytes() + bytes_of(point_set_->storage) + point_set_->partition.memory_bytes() +
         engine_->memory_bytes();
}

void Index::copy_rows(std::byte* out) const {
  const std::size_t row_bytes = points().row_bytes();
  for (std::size_t point = 0; point < points().rows(); ++point) {
    for (const std::uint32_t row : rows_of(point)) {
      std::memcpy(out + row * row_bytes, points().bytes(point), row_bytes);
    }
  }
}

void Index::rank(const QueryRows& queries, const Subset& subset, const Demand& demand,
                 const RankingSinkFactory& make_sink, const Execution& execution) const {
  const auto& matrix = queries_as<Matrix>(queries, points().columns());
  require_finite(matrix, execution);
  run_engine({matrix, subset}, demand, make_sink, execution);
}

void Index::rank_own(std::span<const std::size_t> points, const Demand& demand,
                     const RankingSinkFactory& make_sink, const Execution& execution) const {
  run_engine({point_set_->points, points, true}, demand, make_sink, execution);
}

void Index::run_engine(const Queries& queries, const Demand& demand,
                       const RankingSinkFactory& make_sink, const Execution& execution) const {
  const DefaultArithmetic arithmetic;
  const std::size_t total = queries.size();
  for (std::size_t first = 0; first < total; first += kQueriesPerRound) {
    const std::size_t count = std::min(kQueriesPerRound, total - first);
    const auto monitored_from = [&](double weight) {
      Execution part{execution.threads};
      if (!execution.monitor) return part;
      part.monitor = [&, weight](double share) {
        execution.monitor((static_cast<double>(first) + share * weight) /
                          static_cast<double>(total));
      };
      return part;
    };
    const Buffer<Ticket> tickets =
        point_set_->partition.route(queries, first, count, monitored_from(0));
    const std::size_t share = count == 1 ? 1 : ceil_div(count, thread_count(execution));
    const std::size_t batch = engine_->batch_size(share, demand);
    const auto search_batches = [&](Worker& worker) {
      const RankingSink sink = make_sink();
      const auto searcher = engine_->make_searcher({&queries, demand, &sink, &worker});
      while (const auto task = worker.next_task()) {
        const std::size_t begin = *task * batch;
        searcher->search(std::span(tickets).subspan(begin, std::min(batch, count - begin)));
      }
    };
    run_workers(ceil_div(count, batch), monitored_from(static_cast<double>(count)), search_batches);
  }
}

}  // namespace nearvote
