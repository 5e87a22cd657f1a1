#pragma once

// Reading a stored row as its image: the float64 values that the metric measures.

#include "pairwise_sum.hpp"

NEARVOTE_KERNEL_BEGIN

// Matrix::visit_any, for a function that is to be inlined: it cannot be into baseline code.
template <class Function>
NEARVOTE_INLINE void visit_values(const Matrix& matrix, Function function) {
  switch (matrix.value_bytes()) {
    case sizeof(float):
      return function(matrix.row<float>(0));
    case sizeof(double):
      return function(matrix.row<double>(0));
    case sizeof(Half):
      return function(matrix.row<Half>(0));
    default:
      return function(matrix.row<std::uint8_t>(0));
  }
}

[[gnu::noinline]] inline void read_row(const Matrix& rows, std::size_t row, double* out) {
  const std::size_t columns = rows.columns();
  visit_values(rows, [&](const auto* values) NEARVOTE_INLINE_LAMBDA {
    values += row * columns;
    std::size_t j = 0;
    for (; j + kDoubleLanes <= columns; j += kDoubleLanes) store(out + j, load_doubles(values + j));
    for (; j < columns; ++j) out[j] = values[j];
  });
}

NEARVOTE_INLINE double greatest_magnitude(std::span<const double> values) {
  Doubles greatest{};
  std::size_t j = 0;
  for (; j + kDoubleLanes <= values.size(); j += kDoubleLanes) {
    greatest = max(greatest, abs(load<Doubles>(&values[j])));
  }
  double result = 0;
  for (std::size_t lane = 0; lane < kDoubleLanes; ++lane)
    result = std::max(result, +greatest[lane]);
  for (; j < values.size(); ++j) result = std::max(result, std::abs(values[j]));
  return result;
}

NEARVOTE_INLINE double sum_of_squares(std::span<const double> values) {
  struct Squares {
    const double* values;
    NEARVOTE_INLINE double one(std::size_t j) const { return values[j] * values[j]; }
    NEARVOTE_INLINE Doubles several(std::size_t j) const {
      return load<Doubles>(values + j) * load<Doubles>(values + j);
    }
  };
  return pairwise_sum(Squares{values.data()}, values.size());
}

// Dividing by the greatest value first keeps the squares in range, and gives multiples of one row
// the very same image. A row of zeros stays as it is.
[[gnu::noinline]] inline void scale_to_length_1(std::span<double> row) {
  const double greatest = greatest_magnitude(row);
  if (greatest == 0) return;
  for (double& value : row) value /= greatest;
  const double length = std::sqrt(sum_of_squares(row));
  for (double& value : row) value /= length;
}

NEARVOTE_INLINE void read_image(const PointSet& set, const Matrix& rows, std::size_t row,
                                double* image) {
  read_row(rows, row, image);
  if (set.is_cosine()) scale_to_length_1({image, rows.columns()});
}

// Writes an image's frame coordinates, kStride values apart.
template <std::size_t kStride = 1, class Coordinate>
NEARVOTE_INLINE void place_image(const Frame& frame, const double* image, Coordinate* out) {
  for (std::size_t j = 0, columns = frame.scales.size(); j < columns; ++j) {
    out[j * kStride] = static_cast<Coordinate>(frame.place(image[j], j));
  }
}

NEARVOTE_KERNEL_END
