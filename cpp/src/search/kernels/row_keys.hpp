#pragma once

#include "exact.hpp"
#include "query.hpp"

NEARVOTE_KERNEL_BEGIN

// A query's image as RowKeys reads it, padded with zeros to whole vectors.
struct RoundedQuery {
  std::pair<Buffer<float>, Buffer<double>> values;  // the second only for rows of float64
  bool is_close_enough = false;                     // if not, the exact formula gives the keys
};

// Computes Euclidean keys from the stored rows, in float32 arithmetic and a few rows at a time.
class RowKeys {
 public:
  explicit RowKeys(const PointSet& set)
      : set_(&set),
        columns_(set.points.columns()),
        holds_doubles_(set.points.value_bytes() == sizeof(double)),
        rows_ahead_(round_up(ceil_div(kBytesAhead, set.points.row_bytes()), kGroup)),
        scales_(round_up(columns_, kLanes), 0.0F),
        exact_(set) {
    for (std::size_t j = 0; j < columns_; ++j) {
      const double scale = set.frame.scales[j];
      scales_fit_ = scales_fit_ && (scale == 0 || (scale >= 0x1p-60 && scale <= 0x1p60));
      if (scales_fit_) scales_[j] = static_cast<float>(scale);
    }
  }

  // Rounds the query to the rows' precision, and widens its margin by what that loses.
  void prepare(Query& query, RoundedQuery& rounded) {
    // A margin that grew by more than this would let too many points through.
    constexpr float kToleratedGrowth = 32;
    const double* values = query.values();
    const double* scales = set_->frame.scales.data();
    double error = set_->is_cosine() ? 1.5 * kRoundoff<float> * set_->frame.unit : 0;
    if (holds_doubles_) {
      rounded.values.second.resize(scales_.size(), 0.0);
      std::copy_n(values, columns_, rounded.values.second.data());
    } else {
      rounded.values.first.resize(scales_.size(), 0.0F);
      losses_.resize(columns_);
      float* floats = rounded.values.first.data();
      for (std::size_t j = 0; j < columns_; ++j) {
        floats[j] = static_cast<float>(values[j]);
        losses_[j] = (floats[j] - values[j]) * scales[j];
      }
      error += std::sqrt(sum_of_squares(losses_));
    }
    rounded.is_close_enough = scales_fit_ && error <= kToleratedGrowth * query.margin().offset;
    if (rounded.is_close_enough) query.allow_for(static_cast<float>(error));
  }

  // `keys` must have room for a vector more than the points.
  void measure(const Query& query, const RoundedQuery& rounded,
               std::span<const std::uint32_t> points, float* keys) {
    if (rounded.is_close_enough) {
      visit_values(set_->points, [&](const auto* rows) NEARVOTE_INLINE_LAMBDA {
        measure_rows(rows, rounded, points, keys);
      });
    }
    // A gap that overflowed, or a length out of range, has left a key that is not finite.
    for (std::size_t i = 0; i < points.size(); ++i) {
      if (rounded.is_close_enough && keys[i] <= kUnbounded) [[likely]]
        continue;
      double distance = 0;
      exact_.measure(query.values(), points.subspan(i, 1), &distance);
      keys[i] = query.margin().key_of(distance * set_->frame.unit);
    }
  }

 private:
  static constexpr std::size_t kGroup = 4;
  static constexpr std::size_t kBytesAhead = 1024;

  // factor * values[lane] - query[lane], rounded to float32 only as a whole.
  template <class T>
  NEARVOTE_INLINE static Floats gaps(const T* values, float factor, const float* query) {
    return multiply_add(load_floats(values), splat(factor), -load(query));
  }
  NEARVOTE_INLINE static Floats gaps(const double* values, double factor, const double* query) {
    const auto half = [&](std::size_t j) NEARVOTE_INLINE_LAMBDA {
      return load<Doubles>(values + j) * factor - load<Doubles>(query + j);
    };
    return to_floats(half(0), half(kDoubleLanes));
  }

  template <class T>
  [[gnu::noinline]] void measure_rows(const T* values, const RoundedQuery& rounded,
                                      std::span<const std::uint32_t> points, float* keys) const {
    const auto* query = std::get<std::is_same_v<T, double> ? 1 : 0>(rounded.values).data();
    const std::size_t columns = columns_;
    const std::size_t last_vector = scales_.size() - kLanes;
    const Ints is_in_row = lane_numbers() < static_cast<std::int32_t>(columns - last_vector);
    const float* scales = scales_.data();
    const float* inverse_lengths = set_->is_cosine() ? set_->inverse_lengths.data() : nullptr;
    const auto point = [&](std::size_t i) { return points[std::min(i, points.size() - 1)]; };
    for (std::size_t i = kGroup; i < std::min(rows_ahead_, points.size()); ++i) {
      for (std::size_t j = 0; j < columns; j += kLanes)
        __builtin_prefetch(values + points[i] * columns + j);
    }
    for (std::size_t i = 0; i < points.size(); i += kGroup) {
      std::array<const T*, kGroup> rows;
      std::array<const T*, kGroup> later_rows;
      std::array<float, kGroup> factors;
      repeat<kGroup>([&](std::size_t r) NEARVOTE_INLINE_LAMBDA {
        rows[r] = values + point(i + r) * columns;
        later_rows[r] = values + point(i + r + rows_ahead_) * columns;
        factors[r] = inverse_lengths ? inverse_lengths[point(i + r)] : 1;
      });
      Tile<kGroup> sums{};
      const auto add = [&](std::size_t j, bool is_last) NEARVOTE_INLINE_LAMBDA {
        repeat<kGroup>([&](std::size_t r) NEARVOTE_INLINE_LAMBDA {
          __builtin_prefetch(later_rows[r] + j);
          if (sizeof(T) * kLanes > 64) __builtin_prefetch(later_rows[r] + j + kDoubleLanes);
          Floats gap = gaps(rows[r] + j, factors[r], query + j) * load(scales + j);
          if (is_last) gap = is_in_row ? gap : Floats{};
          sums[r] = multiply_add(gap, gap, sums[r]);
        });
      };
      for (std::size_t j = 0; j < last_vector; j += kLanes) add(j, false);
      add(last_vector, true);
      store(keys + i, sum_each(sums));
    }
  }

  const PointSet* set_;
  std::size_t columns_;
  bool holds_doubles_;
  std::size_t rows_ahead_;  // how far ahead rows are prefetched
  Buffer<float> scales_;    // the frame's, padded to whole vectors
  bool scales_fit_ = true;
  Buffer<double> losses_;
  ExactDistance exact_;
};

NEARVOTE_KERNEL_END
