#include <algorithm>
#include <optional>

#include "arrays.hpp"
#include "gil.hpp"
#include "nearvote/arithmetic.hpp"
#include "nearvote/simd_level.hpp"
#include "query_argument.hpp"
#include "register_cells.hpp"
#include "register_shards.hpp"
#include "register_text.hpp"

namespace {

// DefaultArithmetic for the length of a `with` block.
struct ArithmeticBlock {
  mutable std::optional<nearvote::DefaultArithmetic> scope;
};

}  // namespace

// threadpoolctl finds a library's threads by C functions that it exports; see _base/pool_limit.py.
extern "C" PYBIND11_EXPORT int nearvote_available_threads() {
  return static_cast<int>(nearvote::available_threads());
}
extern "C" PYBIND11_EXPORT void nearvote_limit_threads(int threads) {
  nearvote::limit_threads(static_cast<std::size_t>(std::max(threads, 1)));
}

PYBIND11_MODULE(_core, module, pybind11::mod_gil_not_used()) {
  module.doc() = "The compiled core of nearvote. Private: it only converts and calls.";
  module.attr("MAX_ROWS") = nearvote::kMaxRows;
  module.attr("MAX_COLUMNS") = nearvote::kMaxColumns;
  pybind11::module_::import("atexit").attr("register")(
      pybind11::cpp_function(&nearvote::python::MonitorVisit::forbid));
  module.def("available_threads", &nearvote::available_threads);
  module.def("built_with_openmp", &nearvote::built_with_openmp);
  module.def("best_simd_level", [] { return nearvote::name_of(nearvote::best_simd_level()); });
  using Block = nearvote::python::Object<ArithmeticBlock>;
  pybind11::classh<ArithmeticBlock>(module, "DefaultArithmetic")
      .def(pybind11::init())
      .def("__enter__", [](Block self) { nearvote::python::live(self).scope.emplace(); })
      .def("__exit__",
           [](Block self, const pybind11::args&) { nearvote::python::live(self).scope.reset(); });
  nearvote::python::register_index(module);
  nearvote::python::register_index_kinds(module);
  nearvote::python::register_bins(module);
  nearvote::python::register_voting(module);
  nearvote::python::register_learning(module);
  nearvote::python::register_shards(module);
  nearvote::python::register_text(module);
  nearvote::python::register_cells(module);
}
