// The cells of any table that offers Arrow's C interface, and the different values of a column.

#include "register_cells.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "arrays.hpp"
#include "arrow_column.hpp"
#include "distinct_texts.hpp"

namespace nearvote::python {
namespace {

// Each item's place among the different ones, and where each of those first stands.
py::tuple distinct_items(const py::array& items) {
  if (items.ndim() != 1) throw py::value_error("Expected a 1D array.");
  const Output<Int> codes({static_cast<std::size_t>(items.size())});
  const auto* item = static_cast<const char*>(items.data());
  const py::ssize_t stride = items.strides(0);
  const auto size = static_cast<std::size_t>(items.itemsize());
  DistinctTexts distinct;
  std::vector<Int> firsts;
  for (std::size_t row = 0; row < codes.values.size(); ++row) {
    codes.values[row] = distinct.code_of({item + static_cast<Int>(row) * stride, size});
    if (codes.values[row] == std::ssize(firsts)) firsts.push_back(static_cast<Int>(row));
    answer_ctrl_c(row);
  }
  return py::make_tuple(codes.array, py::array_t<Int>(std::ssize(firsts), firsts.data()));
}

// Each object's place among the different ones, and those.
py::tuple distinct_objects(const py::tuple& cells) {
  const Output<Int> codes({cells.size()});
  const py::dict places;
  py::list found;
  for (std::size_t row = 0; row < codes.values.size(); ++row) {
    PyObject* cell = PyTuple_GET_ITEM(cells.ptr(), static_cast<Py_ssize_t>(row));
    if (PyObject* place = PyDict_GetItemWithError(places.ptr(), cell)) {
      codes.values[row] = PyLong_AsLongLong(place);
    } else {
      if (PyErr_Occurred() != nullptr) throw py::error_already_set();
      codes.values[row] = static_cast<Int>(found.size());
      places[py::handle(cell)] = found.size();
      found.append(py::handle(cell));
    }
    answer_ctrl_c(row);
  }
  return py::make_tuple(codes.array, found);
}

// Whether no cell is larger in size than the limit, and none is NaN unless it may be.
template <class T>
bool are_within(const py::array_t<T, py::array::c_style>& cells, double limit, bool takes_nan) {
  const T largest = static_cast<T>(std::min(limit, double{std::numeric_limits<T>::max()}));
  const std::span<const T> all(cells.data(), static_cast<std::size_t>(cells.size()));
  // The bits of floats without their sign are in the order of their sizes, with NaN after infinity.
  // Compared by subtraction, they need no instruction that a processor's vectors may lack.
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  constexpr Bits kSize = ~Bits{0} >> 1;
  const auto most = std::bit_cast<Bits>(largest);
  const Bits last_bad = takes_nan ? std::bit_cast<Bits>(std::numeric_limits<T>::infinity()) : kSize;
  Bits signs = 0;
  for (const T cell : all) {
    const Bits size = std::bit_cast<Bits>(cell) & kSize;
    signs |= (most - size) & ~(last_bad - size);
  }
  return signs <= kSize;
}

template <auto Method>
auto called(Object<ArrowColumn> self) {
  return (live(self).*Method)();
}

}  // namespace

void register_cells(py::module_& module) {
  using Self = Object<ArrowColumn>;
  py::classh<ArrowColumn>(module, "ArrowColumn")
      .def(py::init(&ArrowColumn::of))
      .def("__len__", &called<&ArrowColumn::size>)
      .def_property_readonly("format", [](Self self) { return decoded(live(self).schema->format); })
      .def_property_readonly("is_coded",
                             [](Self self) { return live(self).schema->dictionary != nullptr; })
      .def_property_readonly(
          "is_ordered",
          [](Self self) { return (live(self).schema->flags & ArrowSchema::kOrdered) != 0; })
      .def("names", &called<&ArrowColumn::names>)
      .def("first_row", &called<&ArrowColumn::first_row>)
      .def("fields", &called<&ArrowColumn::fields>)
      .def("nulls", &called<&ArrowColumn::nulls>)
      .def("values", &called<&ArrowColumn::values>)
      .def("dictionary", &called<&ArrowColumn::dictionary>)
      .def("lists", &called<&ArrowColumn::lists>)
      .def("texts", &called<&ArrowColumn::texts>)
      .def("distinct_texts", &called<&ArrowColumn::distinct_texts>);
  module.def("are_within", &are_within<double>, py::arg().noconvert(), py::arg(), py::arg());
  module.def("are_within", &are_within<float>, py::arg().noconvert(), py::arg(), py::arg());
  module.def("distinct_items", &distinct_items);
  module.def("distinct_objects", &distinct_objects);
}

}  // namespace nearvote::python
