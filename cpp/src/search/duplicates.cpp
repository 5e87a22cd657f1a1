#include "search/duplicates.hpp"

#include <algorithm>
#include <bit>

#include "support/parallel.hpp"

namespace nearvote {

Buffer<std::uint32_t> first_equal_rows(const Matrix& rows, const Execution& execution) {
  constexpr std::size_t kPrefetchAhead = 16;
  const std::size_t count = rows.rows();
  const std::size_t columns = rows.columns();
  Buffer<std::uint64_t> hashes(count);
  hash_rows(rows, hashes, execution);

  // Open addressing. A slot holds row + 1 in its low bits, and bits of the row's hash in the rest,
  // which settles most collisions without reading the other row.
  Buffer<std::uint32_t> slots(std::bit_ceil(2 * count));
  parallel_ranges(slots.size(), 1, execution, [&](std::size_t begin, std::size_t end) {
    std::fill(slots.data() + begin, slots.data() + end, 0);
  });
  const std::size_t last_slot = slots.size() - 1;
  const auto row_bits = static_cast<std::uint32_t>(std::bit_ceil(count + 1) - 1);

  Buffer<std::uint32_t> first(count);
  rows.visit([&](const auto* values) {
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
