#include "nearvote/matrix.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <mutex>
#include <string>
#include <type_traits>

#include "support/cell_hash.hpp"
#include "support/parallel.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

template <class T>
bool is_allowed(T value) {
  constexpr auto kLimit =
      static_cast<T>(std::min<double>(kMaxMagnitude, std::numeric_limits<T>::max()));
  return std::abs(value) <= kLimit;
}

// The type in which a stored value is checked.
template <class T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

// The place of the first value that is not allowed, or `end`.
template <class T>
std::size_t find_refused(const T* values, std::size_t begin, std::size_t end) {
  Wide<T> refused = 0;  // a select in the values' own type is a form that compilers vectorise
  for (std::size_t i = begin; i < end; ++i) refused = is_allowed<Wide<T>>(values[i]) ? refused : 1;
  if (refused == 0) return end;
  return static_cast<std::size_t>(
      std::find_if_not(values + begin, values + end, is_allowed<Wide<T>>) - values);
}

const char* describe(double value) {
  if (std::isnan(value)) return "NaN";
  return std::isinf(value) ? "infinity" : "a value beyond the supported range of +-1e150";
}

template <class T>
std::uint64_t hash_row(const T* row, std::size_t columns) {
  std::uint64_t hash = 0;
  for (std::size_t j = 0; j < columns; ++j) hash += cell_hash(static_cast<double>(row[j]), j);
  return hash;
}

}  // namespace

void require_finite(const Matrix& matrix, const Execution& execution) {
  const std::size_t cells = matrix.rows() * matrix.columns();
  matrix.visit_any([&](const auto* values) {
    std::mutex mutex;
    std::size_t first = cells;
    parallel_ranges(cells, 1, execution, [&](std::size_t begin, std::size_t end) {
      const std::size_t found = find_refused(values, begin, end);
      if (found == end) return;
      const std::scoped_lock lock(mutex);
      first = std::min(first, found);
    });
    if (first == cells) return;
    throw std::invalid_argument(std::string("Input X contains ") + describe(values[first]) +
                                " at row " + std::to_string(first / matrix.columns()) +
                                ", column " + std::to_string(first % matrix.columns()) + ".");
  });
}

void hash_rows(const Matrix& matrix, std::span<std::uint64_t> hashes, const Execution& execution) {
  require(hashes.size() == matrix.rows(), "There must be room for one hash per row.");
  const std::size_t columns = matrix.columns();
  matrix.visit_any([&](const auto* values) {
    parallel_ranges(matrix.rows(), columns, execution, [&](std::size_t begin, std::size_t end) {
      for (std::size_t i = begin; i < end; ++i) hashes[i] = hash_row(values + i * columns, columns);
    });
  });
}

void map_rows(const Matrix& matrix, std::span<const double> map, std::span<double> out,
              const Execution& execution) {
  const std::size_t columns = matrix.columns();
  require(map.size() == columns * columns, "The map must be square and as wide as the rows.");
  require(out.size() == matrix.rows() * columns, "The output must have the shape of the rows.");
  matrix.visit_any([&](const auto* values) {
    parallel_ranges(matrix.rows(), map.size(), execution, [&](std::size_t begin, std::size_t end) {
      for (std::size_t i = begin; i < end; ++i) {
        const auto mapped = out.subspan(i * columns, columns);
        std::ranges::fill(mapped, 0.0);
        for (std::size_t from = 0; from < columns; ++from) {
          const double value = values[i * columns + from];
          for (std::size_t j = 0; j < columns; ++j) mapped[j] += value * map[from * columns + j];
        }
      }
    });
  });
}

}  // namespace nearvote
