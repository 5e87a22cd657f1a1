#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>

#include "nearvote/execution.hpp"
#include "nearvote/half.hpp"

namespace nearvote {

inline constexpr std::size_t kMaxRows = (std::size_t{1} << 31) - 1;
inline constexpr std::size_t kMaxColumns = std::size_t{1} << 20;
inline constexpr double kMaxMagnitude = 1e150;

// A borrowed row-major table of float or double. The dense index also takes the narrow types Half
// and std::uint8_t.
class Matrix {
 public:
  Matrix() = default;
  Matrix(const double* data, std::size_t rows, std::size_t columns)
      : Matrix(data, rows, columns, sizeof *data) {}
  Matrix(const float* data, std::size_t rows, std::size_t columns)
      : Matrix(data, rows, columns, sizeof *data) {}
  Matrix(const Half* data, std::size_t rows, std::size_t columns)
      : Matrix(data, rows, columns, sizeof *data) {}
  Matrix(const std::uint8_t* data, std::size_t rows, std::size_t columns)
      : Matrix(data, rows, columns, sizeof *data) {}

  std::size_t rows() const { return rows_; }
  std::size_t columns() const { return columns_; }
  // Each of the four types has a size of its own.
  std::size_t value_bytes() const { return value_bytes_; }
  bool is_float() const { return value_bytes_ == sizeof(float); }
  std::size_t row_bytes() const { return columns_ * value_bytes_; }

  template <class T>
  const T* row(std::size_t index) const {
    return static_cast<const T*>(data_) + index * columns_;
  }
  const std::byte* bytes(std::size_t row) const {
    return static_cast<const std::byte*>(data_) + row * row_bytes();
  }

  // Calls `function` with a pointer to the first element, which must be a float or a double.
  template <class Function>
  decltype(auto) visit(Function function) const {
    if (value_bytes_ < sizeof(float)) throw std::invalid_argument("Expected float32 or float64.");
    return is_float() ? function(row<float>(0)) : function(row<double>(0));
  }

  // The same for all four types.
  template <class Function>
  decltype(auto) visit_any(Function function) const {
    if (is_float()) return function(row<float>(0));
    if (value_bytes_ == sizeof(double)) return function(row<double>(0));
    return value_bytes_ == sizeof(Half) ? function(row<Half>(0)) : function(row<std::uint8_t>(0));
  }

 private:
  Matrix(const void* data, std::size_t rows, std::size_t columns, std::size_t value_bytes)
      : data_(data), rows_(rows), columns_(columns), value_bytes_(value_bytes) {}

  const void* data_ = nullptr;
  std::size_t rows_ = 0;
  std::size_t columns_ = 0;
  std::size_t value_bytes_ = sizeof(double);
};

// Throws std::invalid_argument naming the first cell that is NaN, infinite or beyond kMaxMagnitude.
void require_finite(const Matrix& matrix, const Execution& execution);

// Rows with equal values get equal hashes, whatever their type.
void hash_rows(const Matrix& matrix, std::span<std::uint64_t> hashes, const Execution& execution);

// out = matrix x map, with `map` square and row-major. Unlike a BLAS product, a row's rounding does
// not depend on its place in the batch.
void map_rows(const Matrix& matrix, std::span<const double> map, std::span<double> out,
              const Execution& execution);

}  // namespace nearvote
