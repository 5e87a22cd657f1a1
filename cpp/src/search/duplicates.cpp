#include "search/duplicates.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "support/parallel.hpp"

namespace nearvote {
namespace {

// Multiplies into 128 bits and folds them, which spreads every input bit over the result.
std::uint64_t mix(std::uint64_t bits) {
  const auto product = static_cast<__uint128_t>(bits) * 0xA0761D6478BD642F;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

// Turns each -0 among the values of type T in a word into 0.
template <class T>
std::uint64_t without_negative_zeros(std::uint64_t word) {
  if constexpr (sizeof(T) == 1) return word;
  constexpr std::size_t kBits = 8 * sizeof(T);
  constexpr std::uint64_t kSigns = ~0ULL / (~0ULL >> (64 - kBits)) << (kBits - 1);
  // The sum carries into a value's sign unless all its other bits are 0.
  return word & (((word & ~kSigns) + ~kSigns) | ~kSigns);
}

// Unlike hash_rows, this depends on the type, and so can take eight bytes at a time.
template <class T>
std::uint64_t hash_of(const T* row, std::size_t columns) {
  constexpr std::size_t kPerWord = sizeof(std::uint64_t) / sizeof(T);
  std::uint64_t hash = 0;
  std::uint64_t salt = 0;
  const auto add = [&](const T* values, std::size_t bytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, values, bytes);
    salt += 0x9E3779B97F4A7C15;
    hash += mix(mix(without_negative_zeros<T>(word) ^ salt));
  };
  std::size_t j = 0;
  for (; j + kPerWord <= columns; j += kPerWord) add(row + j, sizeof(std::uint64_t));
  for (; j < columns; ++j) add(row + j, sizeof(T));
  return hash;
}

}  // namespace

Buffer<std::uint32_t> first_equal_rows(const Matrix& rows, const Execution& execution) {
  constexpr std::size_t kPrefetchAhead = 16;
  const std::size_t count = rows.rows();
  const std::size_t columns = rows.columns();
  Buffer<std::uint64_t> hashes(count);
  rows.visit_any([&](const auto* values) {
    parallel_ranges(count, columns, execution, [&](std::size_t begin, std::size_t end) {
      for (std::size_t i = begin; i < end; ++i) hashes[i] = hash_of(values + i * columns, columns);
    });
  });

  // Open addressing. A slot holds row + 1 in its low bits, and bits of the row's hash in the rest,
  // which settles most collisions without reading the other row.
  Buffer<std::uint32_t> slots(std::bit_ceil(2 * count));
  parallel_ranges(slots.size(), 1, execution, [&](std::size_t begin, std::size_t end) {
    std::fill(slots.data() + begin, slots.data() + end, 0);
  });
  const std::size_t last_slot = slots.size() - 1;
  const auto row_bits = static_cast<std::uint32_t>(std::bit_ceil(count + 1) - 1);

  Buffer<std::uint32_t> first(count);
  rows.visit_any([&](const auto* values) {
    const auto find_or_add = [&](std::uint32_t row) {
      const auto* own = values + row * columns;
      const auto tag = static_cast<std::uint32_t>(hashes[row] >> 32) & ~row_bits;
      std::size_t slot = hashes[row] & last_slot;
      for (; slots[slot] != 0; slot = (slot + 1) & last_slot) {
        if ((slots[slot] & ~row_bits) != tag) continue;
        const std::uint32_t other = (slots[slot] & row_bits) - 1;
        if (std::equal(own, own + columns, values + other * columns)) return other;
      }
      slots[slot] = tag | (row + 1);
      return row;
    };
    serial_ranges(count, columns, execution, [&](std::size_t begin, std::size_t end) {
      for (std::size_t row = begin; row < end; ++row) {
        __builtin_prefetch(&slots[hashes[std::min(row + kPrefetchAhead, count - 1)] & last_slot]);
        first[row] = find_or_add(static_cast<std::uint32_t>(row));
      }
    });
  });
  return first;
}

}  // namespace nearvote
