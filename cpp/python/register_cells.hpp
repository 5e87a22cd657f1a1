#pragma once

#include <pybind11/pybind11.h>

namespace nearvote::python {

void register_cells(pybind11::module_& module);

}  // namespace nearvote::python
