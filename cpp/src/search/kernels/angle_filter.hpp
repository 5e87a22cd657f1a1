#pragma once

// The exact search's filter for wide rows under Euclidean distance. Seen from a centre near the
// point, a query and a point each have a length and a direction. Only the angle between them takes
// a product per column, and float32 is enough for that however far the query is. docs/exactness.md
// has the bound.

#include "exact.hpp"
#include "float_product.hpp"
#include "query_mask.hpp"

NEARVOTE_KERNEL_BEGIN

class AngleFilter {
 public:
  explicit AngleFilter(std::size_t columns)
      : columns_(columns),
        lowering_(1 - static_cast<double>(columns + 64) * 0x1p-51),
        cosine_error_((kProductRun + 2 * static_cast<double>(columns) / kProductRun + 8) * 0x1p-24),
        center_(columns),
        gaps_(columns),
        points_(kLeafSize * columns),
        cosines_(round_up(kLeafSize, kProductRows) * kBatchSize) {}

  // Takes the images of a batch of queries, which it borrows.
  void start(std::span<const double* const> queries) {
    images_.assign(queries.begin(), queries.end());
    width_ = round_up(queries.size(), kLanes);
    has_center_ = false;
  }

  // Finds the angles between the queries and the points of a leaf, given their images.
  void read(const double* images, std::size_t count) {
    const double* last = images + (count - 1) * columns_;
    // A centre serves for as long as it is not far beside the size of the leaf.
    constexpr double kFarthest = 4;
    if (!has_center_ ||
        !(length_between(images, center_.data()) <= kFarthest * length_between(images, last))) {
      move_center(images, last);
    }
    for (std::size_t i = 0; i < count; ++i) {
      point_lengths_[i] = find_direction(images + i * columns_, &points_[i * columns_]);
    }
    multiply({points_.data(), count, columns_, columns_, 1}, queries_.data(), width_,
             cosines_.data());
  }

  // The queries from which this point of the leaf is surely farther than their `distances`.
  QueryMask beyond(std::size_t point, const std::array<double, kBatchSize>& distances) const {
    const double length = point_lengths_[point];
    QueryMask mask = 0;
    for (std::size_t i = 0; i < width_; i += kDoubleLanes) {
      const auto lengths = load<Doubles>(&query_lengths_[i]);
      const Doubles cosines = load_doubles(&cosines_[point * width_ + i]) + cosine_error_;
      const Doubles least =
          (lengths * lengths + length * length) * lowering_ - 2 * length * lengths * cosines;
      const auto distance = load<Doubles>(&distances[i]);
      mask |= QueryMask{lanes_at_most(distance * distance - least, -kLeastSafeSum)} << i;
    }
    return mask;
  }

 private:
  void move_center(const double* first, const double* last) {
    has_center_ = true;
    for (std::size_t j = 0; j < columns_; ++j) center_[j] = (first[j] + last[j]) / 2;
    queries_.assign(columns_ * width_, 0.0F);
    float* direction = points_.data();
    for (std::size_t i = 0; i < images_.size(); ++i) {
      query_lengths_[i] = find_direction(images_[i], direction);
      for (std::size_t j = 0; j < columns_; ++j) queries_[j * width_ + i] = direction[j];
    }
  }

  // Leaves the differences in `gaps_`. A length out of range is NaN, which is never beyond
  // anything.
  [[gnu::noinline]] double length_between(const double* image, const double* origin) {
    double* gaps = gaps_.data();
    for (std::size_t j = 0, columns = columns_; j < columns; ++j) gaps[j] = image[j] - origin[j];
    const double square = sum_of_squares(gaps_);
    const bool is_in_range = square >= kLeastSafeSum && square <= kGreatestSafeSum;
    return is_in_range ? std::sqrt(square) : std::numeric_limits<double>::quiet_NaN();
  }

  // Returns the length.
  [[gnu::noinline]] double find_direction(const double* image, float* direction) {
    const double length = length_between(image, center_.data());
    const double inverse = 1 / length;
    const double* gaps = gaps_.data();
    for (std::size_t j = 0, columns = columns_; j < columns; ++j) {
      direction[j] = static_cast<float>(gaps[j] * inverse);
    }
    return length;
  }

  std::size_t columns_;
  double lowering_;
  double cosine_error_;
  std::vector<const double*> images_;  // of the queries
  std::size_t width_ = 0;              // their number, in whole vectors
  bool has_center_ = false;
  Buffer<double> center_;
  Buffer<double> gaps_;
  Buffer<float> points_;   // directions, laid out [point][column]
  Buffer<float> queries_;  // directions, laid out [column][query]
  Buffer<float> cosines_;  // [point][query]
  std::array<double, kLeafSize> point_lengths_{};
  std::array<double, kBatchSize> query_lengths_{};
};

NEARVOTE_KERNEL_END
