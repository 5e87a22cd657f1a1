#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "nearvote/buffer.hpp"
#include "nearvote/execution.hpp"
#include "nearvote/matrix.hpp"
#include "nearvote/simd_level.hpp"

namespace nearvote {

enum class Algorithm : std::uint8_t { automatic, kd_tree, brute };

// For rows of unit length, the Euclidean distance (a chord) can be reported in two other ways.
enum class DistanceForm : std::uint8_t { plain, cosine, arc };

inline double in_form(double chord, DistanceForm form) {
  if (form == DistanceForm::cosine) return chord * chord / 2;
  return form == DistanceForm::arc ? 2 * std::asin(std::min(chord / 2, 1.0)) : chord;
}

// The distance (sum of weights[j] * |x[j] - y[j]|^p)^(1/p), with 1 <= p <= infinity.
struct Metric {
  double p = 2;
  std::vector<double> weights = {};  // empty: all 1
  DistanceForm form = DistanceForm::plain;
};

struct IndexOptions {
  Metric metric = {};
  Algorithm algorithm = Algorithm::automatic;
  std::size_t expected_k = 16;         // guides Algorithm::automatic
  std::optional<SimdLevel> simd = {};  // a cap on best_simd_level()
};

// Some rows of a matrix, or all of them.
struct Queries {
  Matrix matrix;
  std::optional<std::span<const std::size_t>> rows = {};
  // The matrix is Index::points(), and a query's own point does not count towards the demand.
  bool own_points = false;

  std::size_t size() const { return rows ? rows->size() : matrix.rows(); }
  std::size_t row(std::size_t query) const { return rows ? (*rows)[query] : query; }
};

// Sees a query's number and candidates before they are ranked: its neighbours and a few more
// points, in no order. It returns true if it needs no ranking. All threads call it.
using Screen = std::function<bool(std::size_t, std::span<const std::uint32_t>)>;

// How far a search must go: to `count` points or, where `masses` is given, to a total of `mass`.
struct Demand {
  std::size_t count = 1;
  bool distances = false;
  std::span<const double> masses = {};  // by point
  double mass = 0;
  const Screen* screen = nullptr;
};

// The nearest points in exact order. Up to the one that meets the demand, and through every point
// at that same distance, none is missing; a search by mass may list some more.
struct Ranking {
  std::span<const std::uint32_t> points;
  const std::uint8_t* tied = nullptr;  // tied[i]: as far as point i - 1; null where none is
  const double* distances = nullptr;   // null unless demanded
};

// Each thread makes one sink, and calls it with a query's number and ranking, in no fixed order.
using RankingSink = std::function<void(std::size_t, const Ranking&)>;
using RankingSinkFactory = std::function<RankingSink()>;

class Engine;
struct PointSet;

// An exact search structure over its own copy of the rows. Equal rows are held once, as a "point".
// It never changes after construction, so threads may share it.
class Index {
 public:
  explicit Index(const Matrix& rows, const IndexOptions& options = {},
                 const Execution& execution = {});
  Index(const Index&) = delete;
  Index& operator=(const Index&) = delete;
  ~Index();

  std::size_t row_count() const { return rows_by_point_.size(); }
  const Matrix& points() const;
  Algorithm algorithm() const { return algorithm_; }
  SimdLevel simd_level() const { return simd_level_; }
  std::size_t memory_bytes() const;

  bool has_duplicates() const { return !first_of_point_.empty(); }
  // Ascending.
  std::span<const std::uint32_t> rows_of(std::size_t point) const {
    if (!has_duplicates()) return {&rows_by_point_[point], 1};
    return {&rows_by_point_[first_of_point_[point]],
            first_of_point_[point + 1] - first_of_point_[point]};
  }
  std::vector<std::size_t> point_of_each_row() const;
  // Writes the rows as they were given, in the type of points().
  void copy_rows(std::byte* out) const;

  void search(const Queries& queries, const Demand& demand, const RankingSinkFactory& make_sink,
              const Execution& execution = {}) const;

 private:
  Buffer<std::uint32_t> rows_by_point_;
  Buffer<std::uint32_t> first_of_point_;
  std::unique_ptr<PointSet> point_set_;
  std::unique_ptr<Engine> engine_;
  Algorithm algorithm_;
  SimdLevel simd_level_;
};

}  // namespace nearvote
