#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numbers>
#include <optional>
#include <span>
#include <vector>

#include "nearvote/execution.hpp"
#include "nearvote/matrix.hpp"
#include "nearvote/point_index.hpp"
#include "nearvote/simd_level.hpp"

namespace nearvote {

enum class Algorithm : std::uint8_t { automatic, kd_tree, brute };

// Between rows of length 1, the Euclidean distance (a chord) can be reported in two other ways. For
// `cosine` the index scales the rows itself, and for `arc` the caller does. Any Euclidean distance
// can be `squared`.
enum class DistanceForm : std::uint8_t { plain, cosine, arc, squared };

// The chord of a right angle. Under cosine distance it is also that of any two rows with no column
// in which both are non-zero, whatever the rounding, and so of a row of zeros.
inline constexpr double kRightAngleChord = std::numbers::sqrt2;

// Up to three neighbouring numbers have one rounded root. This is the roundest of them, so the
// square of the root of a whole number is that number.
double square_of_root(double root);

inline double in_form(double chord, DistanceForm form) {
  if (form == DistanceForm::squared) return square_of_root(chord);
  if (form == DistanceForm::cosine) return chord == kRightAngleChord ? 1 : chord * chord / 2;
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

class Engine;
struct PointSet;
struct Queries;

// This is the index of dense rows, under a Minkowski distance. It keeps its own copy of them, and
// takes its queries as a Matrix.
class Index final : public PointIndex {
 public:
  explicit Index(const Matrix& given, const IndexOptions& options = {},
                 const Execution& execution = {});
  ~Index() override;

  // The distinct rows, which may be stored in a narrower type than they were given in.
  const Matrix& points() const;
  const Metric& metric() const;
  Algorithm algorithm() const { return algorithm_; }
  SimdLevel simd_level() const { return simd_level_; }
  // Along how many principal axes the filters look, or 0 if they look along the columns.
  std::size_t axis_count() const;
  std::size_t memory_bytes() const override;

  // Writes the rows as they were given, in the type whose size is given_value_bytes().
  std::size_t given_value_bytes() const { return given_value_bytes_; }
  void copy_rows(std::byte* out) const;

 private:
  void rank(const QueryRows& queries, const Subset& subset, const Demand& demand,
            const RankingSinkFactory& make_sink, const Execution& execution) const override;
  void rank_own(std::span<const std::size_t> points, const Demand& demand,
                const RankingSinkFactory& make_sink, const Execution& execution) const override;
  void run_engine(Queries queries, const Demand& demand, const RankingSinkFactory& make_sink,
                  const Execution& execution) const;

  std::unique_ptr<PointSet> point_set_;
  std::unique_ptr<Engine> engine_;
  Algorithm algorithm_;
  SimdLevel simd_level_;
  std::size_t given_value_bytes_;
};

}  // namespace nearvote
