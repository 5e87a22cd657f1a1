// docs/exactness.md derives the margins in this file.

#include "sparse/inverted_search.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "search/for_level.hpp"
#include "sparse/distance.hpp"
#include "sparse/postings.hpp"

namespace nearvote {
namespace {

using Candidate = CandidatePool::Candidate;

// A thread's scratch memory for the queries of one search.
template <class Key>
struct Scratch {
  const Demand* demand;
  Worker* worker;
  CandidatePool pool;
  SparseDistance distance;
  Sweep<Key> sweep = {};
  std::vector<std::uint32_t> sharing = {};  // the points that share a column with the query
  std::vector<Candidate> farther = {};      // those of them that are beyond distance 1
  Remainder remainder = {};

  // Aims the sweep at the columns of `query`, whose values count as value_of(value).
  template <class ValueOf>
  void aim(const Postings<Key>& postings, const SparseRow& query, ValueOf value_of) {
    sweep.full.clear();
    sweep.listed.clear();
    sweep.listed_cells = 0;
    for (std::size_t j = 0; j < query.size(); ++j) {
      postings.add_to(sweep, query.columns[j], static_cast<Key>(value_of(query.values[j])));
    }
  }

  // Measuring a huge tie takes long enough to need checkpoints.
  void count_measurement() {
    constexpr std::size_t kPerCheckpoint = 4096;
    if (++measurements % kPerCheckpoint == 0) worker->checkpoint();
  }
  std::size_t measurements = 0;
};

std::size_t mean_row_size(const SparseMatrix& rows) { return rows.cells().size() / rows.rows(); }

// This is the search under cosine distance, where a point that shares no column with the query is
// at distance 1 and need not be visited.
class CosineRanker {
 public:
  using Key = float;
  static constexpr DistanceForm kForm = DistanceForm::cosine;

  CosineRanker(const SparseMatrix& points, SweepKernel<SparseMetric::cosine>* kernel,
               const Execution& execution)
      : points_(&points),
        kernel_(kernel),
        scales_(unit_scales(points, execution)),
        postings_(
            points, [&](std::size_t point, double value) { return stored(value, scales_[point]); },
            execution) {}

  std::size_t memory_bytes() const { return bytes_of(scales_) + postings_.memory_bytes(); }

  Ranking rank(const SparseRow& query, std::size_t number, std::size_t row,
               Scratch<Key>& scratch) const {
    const UnitScale scale = scratch.distance.unit_scale(query);
    const auto measure = [&](const Candidate& candidate) {
      scratch.count_measurement();
      return scratch.distance.chord(points_->row(candidate.point), scales_[candidate.point], query,
                                    scale);
    };
    const auto value_of = [&](double value) { return stored(value, scale); };
    CandidatePool& pool = scratch.pool;
    scratch.aim(postings_, query, value_of);
    const auto columns =
        static_cast<double>(scratch.sweep.full.size() + scratch.sweep.listed.size());
    double of_steps = 0;
    for (const auto& column : scratch.sweep.full) {
      of_steps += std::abs(column.query_value) * kFullValueStep;
    }
    const double of_sums = (1 + of_steps) * std::expm1((columns + 6) * 0x1p-24);
    const KeyMargin margin{.offset = 3 * of_sums + 2 * of_steps};
    pool.start(number, row, margin, [](double distance) { return distance - 1; });
    kernel_(scratch.sweep, pool, *scratch.worker);
    if (pool.bound() >= 0) pool.tighten();
    if (pool.bound() < 0) return pool.rank(measure);

    // The search reaches distance 1, or comes too close to it for the keys to tell.
    scratch.aim(postings_, query, value_of);
    list_sharing_points(scratch);
    pool.start(number, row, {.growth = 1 + 0x1p-50},
               [](double distance) { return std::sqrt(2 * distance); });
    scratch.farther.clear();
    std::erase_if(scratch.sharing, [&](std::uint32_t point) {
      const double chord = measure({0, point});
      if (chord < kRightAngle) pool.offer(chord, point);
      if (chord > kRightAngle) scratch.farther.push_back({chord, point});
      return chord == kRightAngle;
    });
    return rank_with_remainder(scratch);
  }

 private:
  static constexpr double kRightAngle = std::numbers::sqrt2;  // the chord at distance 1

  // A tiny value must not round to 0, which would hide that two rows share its column.
  static double stored(double value, UnitScale scale) {
    return value == 0 ? 0 : std::copysign(std::max(std::abs(scale(value)), 0x1p-60), value);
  }

  static Buffer<UnitScale> unit_scales(const SparseMatrix& points, const Execution& execution) {
    Buffer<UnitScale> scales(points.rows());
    parallel_ranges(points.rows(), mean_row_size(points), execution,
                    [&](std::size_t begin, std::size_t end) {
                      SparseDistance distance(points.columns());
                      for (std::size_t i = begin; i < end; ++i)
                        scales[i] = distance.unit_scale(points.row(i));
                    });
    return scales;
  }

  void list_sharing_points(Scratch<Key>& scratch) const {
    std::vector<std::uint32_t>& sharing = scratch.sharing;
    sharing.clear();
    for (const auto& column : scratch.sweep.listed) {
      for (const auto* point = column.points; *point != kEndOfList; ++point)
        sharing.push_back(*point);
    }
    for (const auto& column : scratch.sweep.full) {
      for (std::uint32_t point = 0; point < points_->rows(); ++point) {
        if (column.values[place_in_full_column<Key>(point)] != 0) sharing.push_back(point);
      }
    }
    std::ranges::sort(sharing);
    sharing.erase(std::unique(sharing.begin(), sharing.end()), sharing.end());
  }

  // The pool has seen the points that are nearer than 1. Those not in `scratch.sharing` are at 1.
  Ranking rank_with_remainder(Scratch<Key>& scratch) const {
    CandidatePool& pool = scratch.pool;
    const std::vector<std::uint32_t>& sharing = scratch.sharing;
    pool.tighten();
    if (pool.bound() < kRightAngle) return pool.rank();
    const bool ends_at_one =
        scratch.farther.empty() ||
        (pool.wanted() > 0 && pool.wanted() + scratch.farther.size() <= points_->rows());
    if (scratch.demand->takes_remainder && ends_at_one && sharing.size() < points_->rows() &&
        pool.bound() == HUGE_VAL) {
      scratch.remainder = {.distance = 1, .outside = sharing};
      Ranking ranking = pool.rank();
      ranking.remainder = &scratch.remainder;
      return ranking;
    }
    pool.offer_all_but(sharing, points_->rows(), kRightAngle);
    for (const auto& [chord, point] : scratch.farther) pool.offer(chord, point);
    return pool.rank();
  }

  const SparseMatrix* points_;
  SweepKernel<SparseMetric::cosine>* kernel_;
  Buffer<UnitScale> scales_;
  Postings<Key> postings_;
};

// This is the search under Euclidean or Manhattan distance, where a point that shares no column
// with the query is as far as their two norms make it.
template <SparseMetric kMetric>
class NormRanker {
 public:
  using Key = double;
  static constexpr DistanceForm kForm = DistanceForm::plain;

  NormRanker(const SparseMatrix& points, SweepKernel<kMetric>* kernel, const Execution& execution)
      : points_(&points),
        kernel_(kernel),
        postings_(
            points, [](std::size_t, double value) { return value; }, execution),
        norms_(postings_.padded_points(), 0) {
    serial_ranges(points.rows(), mean_row_size(points), execution,
                  [&](std::size_t begin, std::size_t end) {
                    for (std::size_t point = begin; point < end; ++point) {
                      const SparseRow row = points.row(point);
                      norms_[point] = norm_of(row);
                      longest_row_ = std::max(longest_row_, row.size());
                      holds_counts_ = holds_counts_ && are_counts(row, norms_[point]);
                    }
                  });
  }

  std::size_t memory_bytes() const { return bytes_of(norms_) + postings_.memory_bytes(); }

  Ranking rank(const SparseRow& query, std::size_t number, std::size_t row,
               Scratch<Key>& scratch) const {
    const double norm = norm_of(query);
    scratch.aim(postings_, query, [](double value) { return value; });
    scratch.sweep.query_norm = norm;
    scratch.sweep.point_norms = norms_.data();
    const double roundoff = static_cast<double>(longest_row_ + query.size() + 32) * 0x1p-52;
    const KeyMargin margin{.growth = 1 + 16 * roundoff, .offset = 24 * roundoff * norm + 0x1p-1000};
    scratch.pool.start(number, row, margin,
                       [](double distance) { return kSquares ? distance * distance : distance; });
    kernel_(scratch.sweep, scratch.pool, *scratch.worker);

    const bool keys_are_exact = holds_counts_ && are_counts(query, norm);
    return scratch.pool.rank([&](const Candidate& candidate) {
      if (keys_are_exact) return kSquares ? std::sqrt(candidate.key) : candidate.key;
      scratch.count_measurement();
      const SparseRow point = points_->row(candidate.point);
      return kSquares ? scratch.distance.euclidean(point, query)
                      : scratch.distance.manhattan(point, query);
    });
  }

 private:
  static constexpr bool kSquares = kMetric == SparseMetric::euclidean;

  static double norm_of(const SparseRow& row) {
    double norm = 0;
    for (const double value : row.values) norm += kSquares ? value * value : std::abs(value);
    return norm;
  }

  // Whether the values are whole, and small enough that no sum of terms is rounded.
  static bool are_counts(const SparseRow& row, double norm) {
    return norm < 0x1p50 &&
           std::ranges::all_of(row.values, [](double value) { return value == std::trunc(value); });
  }

  const SparseMatrix* points_;
  SweepKernel<kMetric>* kernel_;
  Postings<Key> postings_;
  Buffer<Key> norms_;
  std::size_t longest_row_ = 0;
  bool holds_counts_ = true;
};

// This deals the queries to threads, each of which takes them through the ranker one by one.
template <class Ranker>
class SearchWith final : public InvertedSearch {
 public:
  template <class Kernel>
  SearchWith(const SparseMatrix& points, Kernel kernel, const Execution& execution)
      : point_count_(points.rows()), ranker_(points, kernel, execution) {}

  void rank(const SparseMatrix& queries, const Subset& subset, bool own_points,
            const Demand& demand, const RankingSinkFactory& make_sink,
            const Execution& execution) const override {
    constexpr std::size_t kQueriesPerTask = 4;
    const std::size_t count = subset ? subset->size() : queries.rows();
    run_workers(ceil_div(count, kQueriesPerTask), execution, [&](Worker& worker) {
      const RankingSink sink = make_sink();
      Scratch<typename Ranker::Key> scratch{
          &demand, &worker, {demand, own_points, Ranker::kForm}, SparseDistance(queries.columns())};
      scratch.sweep.point_count = point_count_;
      while (const auto task = worker.next_task()) {
        const std::size_t end = std::min(count, (*task + 1) * kQueriesPerTask);
        for (std::size_t query = *task * kQueriesPerTask; query < end; ++query) {
          const std::size_t row = subset ? (*subset)[query] : query;
          sink(query, ranker_.rank(queries.row(row), query, row, scratch));
        }
      }
    });
  }

  std::size_t memory_bytes() const override { return ranker_.memory_bytes(); }

 private:
  std::size_t point_count_;
  Ranker ranker_;
};

}  // namespace

std::unique_ptr<InvertedSearch> make_inverted_search(const SparseMatrix& points,
                                                     SparseMetric metric, SimdLevel level,
                                                     const Execution& execution) {
  using enum SparseMetric;
  const SweepKernels kernels = NEARVOTE_FOR_LEVEL(level, sweep_kernels)();
  if (metric == cosine)
    return std::make_unique<SearchWith<CosineRanker>>(points, kernels.cosine, execution);
  if (metric == euclidean) {
    return std::make_unique<SearchWith<NormRanker<euclidean>>>(points, kernels.euclidean,
                                                               execution);
  }
  return std::make_unique<SearchWith<NormRanker<manhattan>>>(points, kernels.manhattan, execution);
}

}  // namespace nearvote
