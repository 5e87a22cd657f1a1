#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_set>

#include "nearvote/buffer.hpp"
#include "nearvote/matrix.hpp"
#include "support/parallel.hpp"
#include "support/require.hpp"

namespace nearvote {

template <class T>
std::size_t hash_of_bytes(std::span<const T> values) {
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  return std::hash<std::string_view>()(bytes);
}

// These are the arguments of PointIndex::assign_rows, for points in the order of their first rows.
struct DistinctRows {
  Buffer<std::uint32_t> first_rows;
  Buffer<std::uint32_t> first_equal;
};

inline void require_training_shape(std::size_t rows, std::size_t columns) {
  require(rows > 0 && columns > 0, "The training data is empty.");
  require(rows <= kMaxRows, "At most 2,147,483,647 training rows are supported.");
}

// `hash` and `equal` take row numbers. A row has about `row_size` values.
template <class Hash, class Equal>
DistinctRows find_distinct_rows(std::size_t rows, std::size_t row_size, Hash hash, Equal equal,
                                const Execution& execution) {
  DistinctRows distinct{{}, Buffer<std::uint32_t>(rows)};
  std::unordered_set<std::uint32_t, Hash, Equal> seen(rows, hash, equal);
  serial_ranges(rows, row_size, execution, [&](std::size_t begin, std::size_t end) {
    for (auto row = static_cast<std::uint32_t>(begin); row < end; ++row) {
      const auto [first, is_new] = seen.insert(row);
      distinct.first_equal[row] = *first;
      if (is_new) distinct.first_rows.push_back(row);
    }
  });
  return distinct;
}

}  // namespace nearvote
