#include "nearvote/index.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "nearvote/arithmetic.hpp"
#include "search/duplicates.hpp"
#include "search/engine.hpp"
#include "search/narrowing.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

constexpr double kMaxFeatureWeight = 1e100;
// Queries are put in leaf order this many at a time, which bounds the memory for it.
constexpr std::size_t kQueriesPerRound = std::size_t{1} << 20;

// Projected queries take more memory each, but a round must still keep all threads busy.
std::size_t round_size(const PointSet& set, const Execution& execution) {
  constexpr std::size_t kValuesPerRound = std::size_t{1} << 21;
  constexpr std::size_t kValuesPerThread = std::size_t{1} << 19;
  if (!set.is_projected()) return kQueriesPerRound;
  return std::max(kValuesPerRound, kValuesPerThread * thread_count(execution)) / set.width();
}

void require_valid(const Matrix& rows, const Metric& metric) {
  require(rows.rows() > 0 && rows.columns() > 0, "The training data is empty.");
  require(rows.rows() <= kMaxRows, "At most 2,147,483,647 training rows are supported.");
  require(rows.columns() <= kMaxColumns, "At most 1,048,576 columns are supported.");
  require(metric.p >= 1, "The Minkowski exponent p must be at least 1.");
  require(metric.form == DistanceForm::plain ||
              (metric.p == 2 && (metric.weights.empty() || metric.form == DistanceForm::squared)),
          "A chord is a Euclidean distance without feature weights.");
  require(metric.weights.empty() || metric.weights.size() == rows.columns(),
          "There must be one feature weight per column.");
  for (const double weight : metric.weights) {
    require(weight >= 0 && weight <= kMaxFeatureWeight,
            "Feature weights must lie between 0 and 1e100.");
  }
}

}  // namespace

double square_of_root(double root) {
  const auto roundness = [](double value) {
    return std::countr_zero(std::bit_cast<std::uint64_t>(value));
  };
  const double square = root * root;
  double roundest = square;
  for (const double other : {std::nextafter(square, 0.0), std::nextafter(square, HUGE_VAL)}) {
    if (roundness(other) > roundness(roundest) && std::sqrt(other) == root) roundest = other;
  }
  return roundest;
}

Index::Index(const Matrix& given, const IndexOptions& options, const Execution& execution)
    : simd_level_(std::min(options.simd.value_or(SimdLevel::avx512), best_simd_level())),
      given_value_bytes_(given.value_bytes()) {
  const DefaultArithmetic arithmetic;
  require_valid(given, options.metric);
  const NarrowedRows narrowed(given, execution);
  const Matrix& rows = narrowed.matrix();
  require_finite(rows, execution);

  const Buffer<std::uint32_t> first_equal = first_equal_rows(rows, execution);
  Buffer<std::uint32_t> order(rows.rows());
  std::size_t distinct = 0;
  for (std::uint32_t row = 0; row < rows.rows(); ++row) {
    order[distinct] = row;
    distinct += first_equal[row] == row ? 1 : 0;
  }
  order.resize(distinct);

  const Kernels& kernels = kernels_for(simd_level_);
  point_set_ = std::make_unique<PointSet>(rows, order, options, kernels, execution);
  ChosenEngine chosen = choose_engine(*point_set_, options, kernels, execution);
  engine_ = std::move(chosen.engine);
  algorithm_ = chosen.algorithm;
  point_set_->projected_rows = Buffer<float>();
  point_set_->row_of_point = {};
  assign_rows(std::move(order), first_equal);
}

Index::~Index() = default;

const Metric& Index::metric() const { return point_set_->metric; }

const Matrix& Index::points() const { return point_set_->points; }

std::size_t Index::axis_count() const { return point_set_->axes ? point_set_->axes->count : 0; }

std::size_t Index::memory_bytes() const {
  return row_table_bytes() + point_set_->memory_bytes() + engine_->memory_bytes();
}

void Index::copy_rows(std::byte* out) const {
  const std::size_t row_bytes = points().columns() * given_value_bytes_;
  for (std::size_t point = 0; point < points().rows(); ++point) {
    for (const std::uint32_t row : rows_of(point)) {
      widen_row(points(), point, given_value_bytes_, out + row * row_bytes);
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

void Index::run_engine(Queries queries, const Demand& demand, const RankingSinkFactory& make_sink,
                       const Execution& execution) const {
  const DefaultArithmetic arithmetic;
  const std::size_t total = queries.size();
  const PointSet& set = *point_set_;
  const std::size_t round = round_size(set, execution);
  Buffer<float> projected;
  for (std::size_t first = 0; first < total; first += round) {
    const std::size_t count = std::min(round, total - first);
    const auto monitored_from = [&](double weight) {
      Execution part{execution.threads};
      if (!execution.monitor) return part;
      part.monitor = [&, weight](double share) {
        execution.monitor((static_cast<double>(first) + share * weight) /
                          static_cast<double>(total));
      };
      return part;
    };
    if (set.is_projected()) {
      projected.resize(count * set.width());
      kernels_for(simd_level_).project(set, queries, first, projected, monitored_from(0));
      queries.projected = {projected.data(), count, set.width()};
      queries.first_projected = first;
    }
    const Buffer<Ticket> tickets = set.partition.route(queries, first, count, monitored_from(0));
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
