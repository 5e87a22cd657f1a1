#pragma once

// The one float64 formula that orders neighbours. It is the same on every instruction set: no fused
// multiply-add, and the terms are added in the order of NumPy's pairwise sum, so that even the
// rounding of a near tie agrees with `(abs(x - q)**p).sum() ** (1 / p)`.

#include "simd.hpp"

NEARVOTE_KERNEL_BEGIN

class ExactDistance {
 public:
  explicit ExactDistance(const PointSet& set)
      : set_(&set), columns_(set.points.columns()), p_(set.metric.p) {}

  // Writes the distance from `query` to each of the points.
  void measure(const double* query, std::span<const std::uint32_t> points, double* out) const {
    if (set_->points.is_float()) {
      measure_as<float>(query, points, out);
    } else {
      measure_as<double>(query, points, out);
    }
  }

 private:
  static constexpr std::size_t kPartialSums = 8;
  static constexpr std::size_t kPairwiseBlock = 128;
  static constexpr std::size_t kWidth = kLanes / 2;

  // The terms of a Euclidean (kSquares) or Manhattan sum, one or a vector at a time.
  template <class T, bool kSquares, bool kWeighted>
  struct SimpleTerms {
    const T* point;
    const double* query;
    const double* weights;

    NEARVOTE_INLINE double one(std::size_t j) const {
      const double gap = point[j] - query[j];
      const double term = kSquares ? gap * gap : std::abs(gap);
      return kWeighted ? weights[j] * term : term;
    }
    NEARVOTE_INLINE Doubles several(std::size_t j) const {
      Doubles gap;
      NEARVOTE_UNROLL
      for (std::size_t lane = 0; lane < kWidth; ++lane) gap[lane] = point[j + lane];
      gap -= load<Doubles>(query + j);
      const Doubles term =
          kSquares ? gap * gap : bits_as<Doubles>(bits_as<Register>(gap) & INT64_MAX);
      return kWeighted ? load<Doubles>(weights + j) * term : term;
    }
  };

  template <class Term>
  struct AnyTerms {
    Term one;
    Doubles several(std::size_t j) const {
      Doubles terms;
      for (std::size_t lane = 0; lane < kWidth; ++lane) terms[lane] = one(j + lane);
      return terms;
    }
  };

  template <class Terms>
  NEARVOTE_INLINE static double block_sum(const Terms& terms, std::size_t j, std::size_t end) {
    constexpr std::size_t kVectors = kPartialSums / kWidth;
    double sum = 0;
    if (end - j >= kPartialSums) {
      std::array<Doubles, kVectors> partial{};
      for (; j + kPartialSums <= end; j += kPartialSums) {
        NEARVOTE_UNROLL
        for (std::size_t v = 0; v < kVectors; ++v) partial[v] += terms.several(j + v * kWidth);
      }
      const auto pair = [&](std::size_t i) {
        return partial[i / kWidth][i % kWidth] + partial[i / kWidth][i % kWidth + 1];
      };
      sum = (pair(0) + pair(2)) + (pair(4) + pair(6));
    }
    for (; j < end; ++j) sum += terms.one(j);
    return sum;
  }

  template <class Terms>
  static double pairwise_sum(const Terms& terms, std::size_t begin, std::size_t end) {
    if (end - begin <= kPairwiseBlock) return block_sum(terms, begin, end);
    const std::size_t middle = begin + (end - begin) / 2 / kPartialSums * kPartialSums;
    return pairwise_sum(terms, begin, middle) + pairwise_sum(terms, middle, end);
  }

  // Outside this range a term may have overflowed, or lost bits that matter to underflow.
  static bool is_safe(double sum) { return sum >= 0x1p-600 && sum <= 0x1p1000; }

  template <class T>
  void measure_as(const double* query, std::span<const std::uint32_t> points, double* out) const {
    const bool weighted = !set_->metric.weights.empty();
    if (p_ == 2) {
      weighted ? measure_simple<T, true, true>(query, points, out)
               : measure_simple<T, true, false>(query, points, out);
    } else if (p_ == 1) {
      weighted ? measure_simple<T, false, true>(query, points, out)
               : measure_simple<T, false, false>(query, points, out);
    } else {
      for (const std::uint32_t point : points) {
        const T* row = set_->points.row<T>(point);
        *out++ = std::isinf(p_) ? greatest_gap(row, query) : minkowski(row, query);
      }
    }
  }

  template <class T, bool kSquares, bool kWeighted>
  void measure_simple(const double* query, std::span<const std::uint32_t> points,
                      double* out) const {
    const std::size_t columns = columns_;
    const T* rows = set_->points.row<T>(0);
    const double* weights = set_->metric.weights.data();
    for (std::size_t i = 0; i < points.size(); ++i) {
      const SimpleTerms<T, kSquares, kWeighted> terms{rows + points[i] * columns, query, weights};
      const double sum = columns <= kPairwiseBlock ? block_sum(terms, 0, columns)
                                                   : pairwise_sum(terms, 0, columns);
      if (is_safe(sum)) [[likely]] {
        *out++ = kSquares ? std::sqrt(sum) : sum;
      } else {
        *out++ = rescaled(terms.point, query);
      }
    }
  }

  template <class T>
  double stretched_gap(const T* point, const double* query, std::size_t j) const {
    return std::abs(point[j] - query[j]) * set_->frame.stretches[j];
  }

  template <class T>
  double greatest_gap(const T* point, const double* query) const {
    double greatest = 0;
    for (std::size_t j = 0; j < columns_; ++j) {
      greatest = std::max(greatest, stretched_gap(point, query, j));
    }
    return greatest;
  }

  template <class T>
  double minkowski(const T* point, const double* query) const {
    const std::vector<double>& weights = set_->metric.weights;
    const auto term = [&](std::size_t j) {
      return (weights.empty() ? 1 : weights[j]) * std::pow(std::abs(point[j] - query[j]), p_);
    };
    const double sum = pairwise_sum(AnyTerms<decltype(term)>{term}, 0, columns_);
    return is_safe(sum) ? std::pow(sum, 1 / p_) : rescaled(point, query);
  }

  // The same formula in a unit near the greatest gap. A power of two leaves the rounding as it is,
  // but for a very large p only the gap itself keeps the terms in range.
  template <class T>
  [[gnu::noinline]] double rescaled(const T* point, const double* query) const {
    constexpr double kLargeP = 500;
    const double greatest = greatest_gap(point, query);
    if (greatest == 0) return 0;
    const double unit = p_ < kLargeP ? std::ldexp(1.0, std::ilogb(greatest)) : greatest;
    const auto term = [&](std::size_t j) {
      const double gap = stretched_gap(point, query, j) / unit;
      return p_ == 2 ? gap * gap : std::pow(gap, p_);
    };
    const double sum = pairwise_sum(AnyTerms<decltype(term)>{term}, 0, columns_);
    return unit * (p_ == 2 ? std::sqrt(sum) : std::pow(sum, 1 / p_));
  }

  const PointSet* set_;
  std::size_t columns_;
  double p_;
};

NEARVOTE_KERNEL_END
