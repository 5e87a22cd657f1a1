#pragma once

// Conversions between Python's arguments and the core's views.

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "gil.hpp"
#include "nearvote/matrix.hpp"

namespace nearvote::python {

// An argument of this type is converted, by a copy if need be, to a contiguous array of T.
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast |
                                 py::detail::npy_api::NPY_ARRAY_ALIGNED_>;

template <class T>
using OptionalArray = std::optional<Array<T>>;

template <class T>
std::span<const T> view(const Array<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

template <class T>
std::span<const T> view(const OptionalArray<T>& array) {
  return array ? view(*array) : std::span<const T>();
}

template <class T>
std::vector<T> to_vector(std::span<const T> values) {
  return {values.begin(), values.end()};
}

// A new array, and a view through which the core fills it.
template <class T>
struct Output {
  explicit Output(const std::vector<std::size_t>& shape)
      : array(shape), values(array.mutable_data(), static_cast<std::size_t>(array.size())) {}

  py::array_t<T> array;
  std::span<T> values;
};

// A 2-D array as a Matrix: float32 stays as it is, and all else becomes float64.
class Table {
 public:
  explicit Table(const py::array& array) {
    if (array.ndim() != 2) throw py::value_error("Expected a 2D array.");
    if (array.dtype().equal(py::dtype::of<float>())) {
      hold(Array<float>(array));
    } else {
      hold(Array<double>(array));
    }
  }

  const Matrix& matrix() const { return matrix_; }

 private:
  template <class T>
  void hold(const Array<T>& array) {
    matrix_ = Matrix(array.data(), static_cast<std::size_t>(array.shape(0)),
                     static_cast<std::size_t>(array.shape(1)));
    owner_ = array;
  }

  py::object owner_;
  Matrix matrix_;
};

// How a bound object is passed. It is null for None, and for an object that __new__ made and no
// __init__ filled in, where a plain reference would point at raw memory.
template <class T>
using Object = const std::shared_ptr<T>&;

template <class T>
const T& live(Object<T> object) {
  if (!object) throw py::type_error("Expected an object that its constructor has made.");
  return *object;
}

void register_index(py::module_& module);
void register_voting(py::module_& module);
void register_bins(py::module_& module);
void register_learning(py::module_& module);

}  // namespace nearvote::python
