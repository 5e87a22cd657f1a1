#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>
#include <vector>

namespace nearvote {

// A borrowed column of float or double, at any stride in bytes and any alignment.
struct StridedColumn {
  const std::byte* first = nullptr;
  std::ptrdiff_t stride = 0;
  bool is_float = false;

  const std::byte* address(std::size_t row) const {
    return first + static_cast<std::ptrdiff_t>(row) * stride;
  }
  template <class T>
  T read(std::size_t row) const {
    T value;
    std::memcpy(&value, address(row), sizeof value);
    return value;
  }
  double operator[](std::size_t row) const {
    return is_float ? read<float>(row) : read<double>(row);
  }
};

// A borrowed table whose columns may lie anywhere.
struct StridedTable {
  std::size_t rows = 0;
  std::vector<StridedColumn> columns;

  template <class T>
  static StridedTable of_rows(const T* cells, std::size_t rows, std::size_t columns) {
    StridedTable table{rows, {}};
    table.append<T>(cells, columns, static_cast<std::ptrdiff_t>(columns * sizeof(T)), sizeof(T));
    return table;
  }

  // Adds the `count` columns of an array. The strides are in bytes.
  template <class T>
  void append(const void* cells, std::size_t count, std::ptrdiff_t row_stride,
              std::ptrdiff_t column_stride) {
    static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>);
    const StridedColumn heads{static_cast<const std::byte*>(cells), column_stride};
    columns.reserve(columns.size() + count);
    for (std::size_t column = 0; column < count; ++column) {
      columns.push_back({heads.address(column), row_stride, std::is_same_v<T, float>});
    }
  }
};

}  // namespace nearvote
