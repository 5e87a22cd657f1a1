#pragma once

// The Python objects that stand for rows in each form.

#include <vector>

#include "arrays.hpp"
#include "nearvote/query_rows.hpp"

namespace nearvote::python {

// Sparse rows are a checked copy of a CSR matrix, which no other thread can change during a search.
class SparseRows {
 public:
  SparseRows(const Array<std::size_t>& starts, const Array<std::uint32_t>& columns,
             const Array<double>& values, std::size_t width)
      : starts_(to_vector(view(starts))),
        columns_(to_vector(view(columns))),
        values_(to_vector(view(values))),
        matrix_(without_gil([&] { return SparseMatrix(starts_, columns_, values_, width); })) {}
  SparseRows(const SparseRows&) = delete;
  SparseRows& operator=(const SparseRows&) = delete;
  ~SparseRows() = default;

  const SparseMatrix& matrix() const { return matrix_; }

 private:
  std::vector<std::size_t> starts_;
  std::vector<std::uint32_t> columns_;
  std::vector<double> values_;
  SparseMatrix matrix_;
};

// Bit rows are the output of numpy.packbits, with the number of columns that went into it.
class BitRows {
 public:
  BitRows(const Array<std::uint8_t>& bytes, std::size_t columns)
      : bytes_(bytes), matrix_(bytes_.data(), static_cast<std::size_t>(bytes_.shape(0)), columns) {
    if (bytes.ndim() != 2 || columns > kMaxColumns ||
        std::cmp_not_equal(bytes.shape(1), matrix_.row_bytes())) {
      throw py::value_error(
          "Expected a 2D array with one byte for every eight columns, of at most 1,048,576.");
    }
  }

  const BitMatrix& matrix() const { return matrix_; }

 private:
  Array<std::uint8_t> bytes_;
  BitMatrix matrix_;
};

// A query argument is an array, or an object of the classes above or of DistanceRows, seen as
// QueryRows. It keeps what it borrows alive.
class QueryArgument {
 public:
  explicit QueryArgument(const py::object& queries) : owner_(queries) {
    if (py::isinstance<py::array>(queries)) {
      rows_ = table_.emplace(py::array(queries)).matrix();
    } else if (py::isinstance<SparseRows>(queries)) {
      rows_ = made<SparseRows>().matrix();
    } else if (py::isinstance<BitRows>(queries)) {
      rows_ = made<BitRows>().matrix();
    } else if (py::isinstance<DistanceRows>(queries)) {
      rows_ = made<DistanceRows>();
    } else {
      throw py::type_error("Expected an array, SparseRows, BitRows or DistanceRows.");
    }
  }

  const QueryRows& rows() const { return rows_; }

 private:
  template <class T>
  const T& made() const {
    return live(owner_.cast<std::shared_ptr<T>>());
  }

  py::object owner_;
  std::optional<Table> table_;
  QueryRows rows_;
};

void register_index_kinds(py::module_& module);

}  // namespace nearvote::python
