#include "search/narrowing.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <vector>

#include "support/parallel.hpp"

namespace nearvote {
namespace {

// Narrower rows fill about a cache line as they are.
constexpr std::size_t kLeastColumns = 32;

// The same value if Narrow can hold it, and otherwise some other.
template <class Narrow>
Narrow narrowed(float value) {
  if constexpr (std::is_same_v<Narrow, Half>) {
    const auto bits = std::bit_cast<std::uint32_t>(value * (1 / Half::kExponentGap));
    return {static_cast<std::uint16_t>((bits >> 16 & 0x8000) | (bits >> 13 & 0x7FFF))};
  } else {
    // Adding 2^23 leaves a small whole number in the lowest bits.
    return static_cast<Narrow>(std::bit_cast<std::uint32_t>(value + 0x1p23F));
  }
}

// Returns whether the narrow values give the very same bits back.
template <class Narrow, class T>
bool narrow_row(const T* values, std::size_t columns, Narrow* out, T* widened) {
  for (std::size_t j = 0; j < columns; ++j)
    out[j] = narrowed<Narrow>(static_cast<float>(values[j]));
  std::copy_n(out, columns, widened);
  return std::memcmp(values, widened, columns * sizeof(T)) == 0;
}

}  // namespace

NarrowedRows::NarrowedRows(const Matrix& given, const Execution& execution) : matrix_(given) {
  if (given.columns() < kLeastColumns || given.value_bytes() < sizeof(float)) return;
  given.visit([&](const auto* values) {
    return try_type<std::uint8_t>(values, execution) || try_type<Half>(values, execution);
  });
}

template <class Narrow, class T>
bool NarrowedRows::try_type(const T* values, const Execution& execution) {
  const std::size_t columns = matrix_.columns();
  // Most tables fail here, before any memory is spent on them.
  if (!narrow_row(values, columns, std::vector<Narrow>(columns).data(),
                  std::vector<T>(columns).data())) {
    return false;
  }
  Buffer<std::byte> storage(matrix_.rows() * columns * sizeof(Narrow));
  auto* out = reinterpret_cast<Narrow*>(storage.data());
  std::atomic<bool> fits = true;
  parallel_ranges(matrix_.rows(), columns, execution, [&](std::size_t begin, std::size_t end) {
    std::vector<T> widened(columns);
    for (std::size_t row = begin; row < end && fits; ++row) {
      if (!narrow_row(values + row * columns, columns, out + row * columns, widened.data()))
        fits = false;
    }
  });
  if (!fits) return false;
  storage_ = std::move(storage);
  matrix_ = Matrix(out, matrix_.rows(), columns);
  return true;
}

void widen_row(const Matrix& rows, std::size_t row, std::size_t value_bytes, std::byte* out) {
  rows.visit_any([&]<class T>(const T* values) {
    const std::span own(values + row * rows.columns(), rows.columns());
    if (value_bytes == sizeof(T)) {
      std::memcpy(out, own.data(), own.size_bytes());
    } else if (value_bytes == sizeof(float)) {
      std::ranges::copy(own, reinterpret_cast<float*>(out));
    } else {
      std::ranges::copy(own, reinterpret_cast<double*>(out));
    }
  });
}

}  // namespace nearvote
