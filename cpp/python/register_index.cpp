#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include <memory>

#include "arrays.hpp"
#include "nearvote/index.hpp"
#include "nearvote/neighbors.hpp"
#include "nearvote/radius_table.hpp"
#include "query_argument.hpp"

namespace nearvote::python {
namespace {

using namespace py::literals;

std::unique_ptr<Index> make_index(const py::array& rows, double p,
                                  const OptionalArray<double>& weights, DistanceForm form,
                                  Algorithm algorithm, std::size_t expected_k,
                                  std::size_t threads) {
  const Table table(rows);
  const IndexOptions options{{p, to_vector(view(weights)), form}, algorithm, expected_k};
  return without_gil(
      [&] { return std::make_unique<Index>(table.matrix(), options, interruptible(threads)); });
}

py::array copy_rows(Object<Index> self) {
  const Index& index = live(self);
  const bool is_float = index.given_value_bytes() == sizeof(float);
  py::array rows(is_float ? py::dtype::of<float>() : py::dtype::of<double>(),
                 std::vector{index.row_count(), index.points().columns()});
  index.copy_rows(static_cast<std::byte*>(rows.mutable_data()));
  return rows;
}

py::tuple neighbors(Object<PointIndex> self, const py::object& queries, std::size_t k,
                    bool with_distances, std::size_t threads, const py::object& progress) {
  const PointIndex& index = live(self);
  const auto given = queries.is_none() ? std::nullopt : std::optional(QueryArgument(queries));
  const std::size_t count = given ? row_count_of(given->rows()) : index.row_count();
  const Output<std::int64_t> rows({count, k});
  const Output<double> distances({with_distances ? count : 0, k});
  const NeighborTable out{k, rows.values, distances.values};
  const Execution execution = interruptible(threads, progress);
  without_gil([&] {
    given ? find_neighbors(index, given->rows(), out, execution)
          : find_own_neighbors(index, out, execution);
  });
  return py::make_tuple(distances.array, rows.array);
}

py::tuple within(Object<PointIndex> self, const py::object& queries, const Array<double>& radii,
                 bool with_distances, std::size_t threads) {
  const PointIndex& index = live(self);
  const auto given = queries.is_none() ? std::nullopt : std::optional(QueryArgument(queries));
  const Execution execution = interruptible(threads);
  const RadiusTable table = without_gil([&] {
    return RadiusTable(index, given ? &given->rows() : nullptr, view(radii), with_distances,
                       execution);
  });
  const Output<std::int64_t> starts({table.starts().size()});
  const Output<std::int64_t> rows({table.starts().back()});
  const Output<double> distances({with_distances ? rows.values.size() : 0});
  std::ranges::copy(table.starts(), starts.values.begin());
  without_gil([&] { table.write(rows.values, distances.values, execution); });
  return py::make_tuple(distances.array, rows.array, starts.array);
}

void check_rows(const py::array& rows, std::size_t threads) {
  const Table table(rows);
  without_gil([&] { require_finite(table.matrix(), interruptible(threads)); });
}

py::array row_hashes(const py::array& rows, std::size_t threads) {
  const Table table(rows);
  const Output<std::uint64_t> hashes({table.matrix().rows()});
  without_gil([&] { hash_rows(table.matrix(), hashes.values, interruptible(threads)); });
  return hashes.array;
}

py::array mapped_rows(const py::array& rows, const Array<double>& map, std::size_t threads) {
  const Table table(rows);
  const Output<double> out({table.matrix().rows(), table.matrix().columns()});
  without_gil([&] { map_rows(table.matrix(), view(map), out.values, interruptible(threads)); });
  return out.array;
}

}  // namespace

void register_index(py::module_& module) {
  py::native_enum<Algorithm>(module, "Algorithm", "enum.Enum")
      .value("auto", Algorithm::automatic)
      .value("kd_tree", Algorithm::kd_tree)
      .value("brute", Algorithm::brute)
      .finalize();
  py::native_enum<DistanceForm>(module, "DistanceForm", "enum.Enum")
      .value("plain", DistanceForm::plain)
      .value("cosine", DistanceForm::cosine)
      .value("arc", DistanceForm::arc)
      .value("squared", DistanceForm::squared)
      .finalize();

  py::classh<PointIndex>(module, "PointIndex")
      .def("memory_bytes", [](Object<PointIndex> self) { return live(self).memory_bytes(); })
      .def("within", &within, "queries"_a, "radii"_a, "with_distances"_a, "threads"_a)
      .def("neighbors", &neighbors, "queries"_a, "k"_a, "with_distances"_a, "threads"_a,
           "progress"_a);

  py::classh<Index, PointIndex>(module, "Index")
      .def(py::init(&make_index), "rows"_a, "p"_a, "weights"_a, "form"_a, "algorithm"_a,
           "expected_k"_a, "threads"_a)
      .def("algorithm", [](Object<Index> self) { return live(self).algorithm(); })
      .def("simd_level", [](Object<Index> self) { return name_of(live(self).simd_level()); })
      .def("axis_count", [](Object<Index> self) { return live(self).axis_count(); })
      .def("rows", &copy_rows);

  module.def("require_finite", &check_rows, "rows"_a, "threads"_a);
  module.def("hash_rows", &row_hashes, "rows"_a, "threads"_a);
  module.def("map_rows", &mapped_rows, "rows"_a, "map"_a, "threads"_a);
}

}  // namespace nearvote::python
