#pragma once

#include <cstddef>

#include "nearvote/buffer.hpp"
#include "nearvote/matrix.hpp"

namespace nearvote {

// Narrowed rows are some rows in the smallest type that holds every value exactly: bytes for
// pixels, flags and one-hot columns, and Half for what once was float16. They take less memory, and
// less time to read.
class NarrowedRows {
 public:
  NarrowedRows(const Matrix& given, const Execution& execution);

  // The given matrix itself, unless a narrower type will do.
  const Matrix& matrix() const { return matrix_; }

 private:
  template <class Narrow, class T>
  bool try_type(const T* values, const Execution& execution);

  Matrix matrix_;
  Buffer<std::byte> storage_;
};

// Writes one row with values of `value_bytes` each, which is no fewer than it has.
void widen_row(const Matrix& rows, std::size_t row, std::size_t value_bytes, std::byte* out);

}  // namespace nearvote
