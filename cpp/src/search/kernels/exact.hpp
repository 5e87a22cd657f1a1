#pragma once

// The one float64 formula that orders neighbours. It is the same on every instruction set: no fused
// multiply-add, and the terms are added in the order of NumPy's pairwise sum, so that even the
// rounding of a near tie agrees with `(abs(x - q)**p).sum() ** (1 / p)`.

#include "image.hpp"

NEARVOTE_KERNEL_BEGIN

// Outside this range a term of the sum may have overflowed, or lost bits that matter to underflow.
inline constexpr double kLeastSafeSum = 0x1p-600;
inline constexpr double kGreatestSafeSum = 0x1p1000;

// Measures points one at a time.
class ExactDistance {
 public:
  explicit ExactDistance(const PointSet& set)
      : set_(&set),
        columns_(set.points.columns()),
        p_(set.metric.p),
        reads_in_place_(!set.is_cosine() && set.metric.weights.empty() && (p_ == 1 || p_ == 2)) {}

  // Writes the distance from the image `query` to each of the points.
  [[gnu::noinline]] void measure(const double* query, std::span<const std::uint32_t> points,
                                 double* out) {
    if (!reads_in_place_) {
      for (const std::uint32_t point : points) *out++ = measure_image(image_of(point), query);
      return;
    }
    visit_values(set_->points, [&](const auto* rows) NEARVOTE_INLINE_LAMBDA {
      p_ == 2 ? measure_in_place<true>(rows, query, points, out)
              : measure_in_place<false>(rows, query, points, out);
    });
  }

  // The search reads a copy of the rows, so those that are measured are seldom in the cache. Their
  // loads overlap only if they are all asked for first.
  NEARVOTE_INLINE void prefetch(std::span<const std::uint32_t> points) const {
    const std::byte* rows = set_->points.bytes(0);
    const std::size_t row_bytes = set_->points.row_bytes();
    for (const std::uint32_t point : points) __builtin_prefetch(rows + point * row_bytes);
  }

  // The distance to one point whose image is at hand.
  double measure_image(const double* point, const double* query) const {
    if (std::isinf(p_)) return greatest_gap(point, query);
    if (set_->is_cosine() && share_no_column(point, query)) return kRightAngleChord;
    const double sum = sum_of_powers(point, query);
    if (!is_safe(sum)) return rescaled(point, query);
    return p_ == 1 ? sum : p_ == 2 ? std::sqrt(sum) : std::pow(sum, 1 / p_);
  }

 private:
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
      const Doubles gap = load_doubles(point + j) - load<Doubles>(query + j);
      const Doubles term = kSquares ? gap * gap : abs(gap);
      return kWeighted ? load<Doubles>(weights + j) * term : term;
    }
  };

  template <class Term>
  struct AnyTerms {
    Term one;
    Doubles several(std::size_t j) const {
      Doubles terms;
      for (std::size_t lane = 0; lane < kDoubleLanes; ++lane) terms[lane] = one(j + lane);
      return terms;
    }
  };

  static bool is_safe(double sum) { return sum >= kLeastSafeSum && sum <= kGreatestSafeSum; }

  [[gnu::noinline]] const double* image_of(std::size_t point) {
    image_.resize(columns_);
    read_image(*set_, set_->points, point, image_.data());
    return image_.data();
  }

  template <bool kSquares, class T>
  [[gnu::noinline]] void measure_in_place(const T* rows, const double* query,
                                          std::span<const std::uint32_t> points, double* out) {
    const std::size_t columns = columns_;
    std::size_t done = 0;
    // Short rows fill no vector, so each lane takes one of them.
    for (; columns < kPartialSums && done + kDoubleLanes <= points.size(); done += kDoubleLanes) {
      const Doubles sums = short_sums<kSquares>(rows, query, &points[done]);
      const Doubles outside = max(kLeastSafeSum - sums, sums - kGreatestSafeSum);
      if (lanes_at_most(outside, 0) == (1U << kDoubleLanes) - 1) [[likely]] {
        store(out + done, kSquares ? sqrt(sums) : sums);
      } else {
        measure_each<kSquares>(rows, query, points.subspan(done, kDoubleLanes), out + done);
      }
    }
    measure_each<kSquares>(rows, query, points.subspan(done), out + done);
  }

  // NumPy adds fewer than kPartialSums terms one after the other.
  template <bool kSquares, class T>
  NEARVOTE_INLINE Doubles short_sums(const T* rows, const double* query,
                                     const std::uint32_t* points) const {
    Doubles sums{};
    for (std::size_t j = 0; j < columns_; ++j) {
      Doubles values{};
      repeat<kDoubleLanes>([&](std::size_t lane) NEARVOTE_INLINE_LAMBDA {
        values[lane] = rows[points[lane] * columns_ + j];
      });
      const Doubles gaps = values - query[j];
      sums += kSquares ? gaps * gaps : abs(gaps);
    }
    return sums;
  }

  template <bool kSquares, class T>
  [[gnu::noinline]] void measure_each(const T* rows, const double* query,
                                      std::span<const std::uint32_t> points, double* out) {
    const std::size_t columns = columns_;
    for (const std::uint32_t point : points) {
      const SimpleTerms<T, kSquares, false> terms{rows + point * columns, query, nullptr};
      const double sum = pairwise_sum(terms, columns);
      if (is_safe(sum)) [[likely]] {
        *out++ = kSquares ? std::sqrt(sum) : sum;
      } else {
        *out++ = rescaled(image_of(point), query);
      }
    }
  }

  bool share_no_column(const double* point, const double* query) const {
    for (std::size_t j = 0; j < columns_; ++j) {
      if (point[j] != 0 && query[j] != 0) return false;
    }
    return true;
  }

  double sum_of_powers(const double* point, const double* query) const {
    const double* weights = set_->metric.weights.empty() ? nullptr : set_->metric.weights.data();
    if (p_ == 2 && !weights) {
      return pairwise_sum(SimpleTerms<double, true, false>{point, query, weights}, columns_);
    }
    if (p_ == 2)
      return pairwise_sum(SimpleTerms<double, true, true>{point, query, weights}, columns_);
    if (p_ == 1)
      return pairwise_sum(SimpleTerms<double, false, true>{point, query, weights}, columns_);
    const auto term = [&](std::size_t j) {
      return (weights ? weights[j] : 1) * std::pow(std::abs(point[j] - query[j]), p_);
    };
    return pairwise_sum(AnyTerms<decltype(term)>{term}, columns_);
  }

  double stretched_gap(const double* point, const double* query, std::size_t j) const {
    return std::abs(point[j] - query[j]) * set_->frame.stretches[j];
  }

  double greatest_gap(const double* point, const double* query) const {
    double greatest = 0;
    for (std::size_t j = 0; j < columns_; ++j) {
      greatest = std::max(greatest, stretched_gap(point, query, j));
    }
    return greatest;
  }

  // The same formula in a unit near the greatest gap. A power of two leaves the rounding as it is,
  // but for a very large p only the gap itself keeps the terms in range.
  [[gnu::noinline]] double rescaled(const double* point, const double* query) const {
    constexpr double kLargeP = 500;
    const double greatest = greatest_gap(point, query);
    if (greatest == 0) return 0;
    const double unit = p_ < kLargeP ? std::ldexp(1.0, std::ilogb(greatest)) : greatest;
    const auto term = [&](std::size_t j) {
      const double gap = stretched_gap(point, query, j) / unit;
      return p_ == 2 ? gap * gap : std::pow(gap, p_);
    };
    const double sum = pairwise_sum(AnyTerms<decltype(term)>{term}, columns_);
    return unit * (p_ == 2 ? std::sqrt(sum) : std::pow(sum, 1 / p_));
  }

  const PointSet* set_;
  std::size_t columns_;
  double p_;
  bool reads_in_place_;
  Buffer<double> image_;
};

NEARVOTE_KERNEL_END
