#pragma once

#include <pybind11/pybind11.h>

namespace nearvote::python {

void register_text(pybind11::module_& module);

}  // namespace nearvote::python
