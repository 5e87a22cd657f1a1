#include "arrays.hpp"
#include "nearvote/bin_index.hpp"

namespace nearvote::python {
namespace {

using namespace py::literals;

std::unique_ptr<BinIndex> make_bin_index(const py::array& centres,
                                         const Array<std::int32_t>& bin_of_row) {
  const Table table(centres);
  return without_gil([&] { return std::make_unique<BinIndex>(table.matrix(), view(bin_of_row)); });
}

py::array find_bins(Object<BinIndex> index, const py::array& rows, std::size_t threads) {
  const Table table(rows);
  const BinIndex& bins = live(index);
  const Output<std::int32_t> out({table.matrix().rows()});
  without_gil([&] { bins.find_bins(table.matrix(), out.values, interruptible(threads)); });
  return out.array;
}

py::array centres(const py::array& rows, const Array<double>& masses, std::size_t count,
                  std::size_t threads) {
  const Table table(rows);
  const std::vector<float> found = without_gil(
      [&] { return cut_bins(table.matrix(), view(masses), count, interruptible(threads)); });
  const std::size_t axes = table.matrix().columns();
  return py::array_t<float>({found.size() / axes, axes}, found.data());
}

}  // namespace

void register_bins(py::module_& module) {
  module.attr("MAX_BINS") = kMaxBins;
  py::classh<BinIndex, PointIndex>(module, "BinIndex")
      .def(py::init(&make_bin_index), "centres"_a, "bin_of_row"_a)
      .def("find_bins", &find_bins, "rows"_a, "threads"_a);
  module.def("cut_bins", &centres, "rows"_a, "masses"_a, "count"_a, "threads"_a);
}

}  // namespace nearvote::python
