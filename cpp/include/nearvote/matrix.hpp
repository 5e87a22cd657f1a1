#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "nearvote/execution.hpp"

namespace nearvote {

inline constexpr std::size_t kMaxRows = (std::size_t{1} << 31) - 1;
inline constexpr std::size_t kMaxColumns = std::size_t{1} << 20;
inline constexpr double kMaxMagnitude = 1e150;

// A borrowed row-major table of float or double.
class Matrix {
 public:
  Matrix() = default;
  Matrix(const float* data, std::size_t rows, std::size_t columns)
      : data_(data), rows_(rows), columns_(columns), is_float_(true) {}
  Matrix(const double* data, std::size_t rows, std::size_t columns)
      : data_(data), rows_(rows), columns_(columns) {}

  std::size_t rows() const { return rows_; }
  std::size_t columns() const { return columns_; }
  bool is_float() const { return is_float_; }
  std::size_t row_bytes() const { return columns_ * (is_float_ ? sizeof(float) : sizeof(double)); }

  template <class T>
  const T* row(std::size_t index) const {
    return static_cast<const T*>(data_) + index * columns_;
  }
  const std::byte* bytes(std::size_t row) const {
    return static_cast<const std::byte*>(data_) + row * row_bytes();
  }

  // Calls `function` with a typed pointer to the first element.
  template <class Function>
  decltype(auto) visit(Function function) const {
    return is_float_ ? function(row<float>(0)) : function(row<double>(0));
  }

 private:
  const void* data_ = nullptr;
  std::size_t rows_ = 0;
  std::size_t columns_ = 0;
  bool is_float_ = false;
};

// Throws std::invalid_argument naming the first cell that is NaN, infinite or beyond kMaxMagnitude.
void require_finite(const Matrix& matrix, const Execution& execution);

// Rows with equal values get equal hashes, whether stored as float or as double.
void hash_rows(const Matrix& matrix, std::span<std::uint64_t> hashes, const Execution& execution);

// out = matrix x map, with `map` square and row-major. Unlike a BLAS product, a row's rounding does
// not depend on its place in the batch.
void map_rows(const Matrix& matrix, std::span<const double> map, std::span<double> out,
              const Execution& execution);

}  // namespace nearvote
