// The indexes other than the dense one, and the forms of rows that they take.

#include <pybind11/native_enum.h>

#include <memory>

#include "nearvote/bit_index.hpp"
#include "nearvote/distance_index.hpp"
#include "nearvote/revised_index.hpp"
#include "nearvote/sparse_index.hpp"
#include "query_argument.hpp"

namespace nearvote::python {
namespace {

using namespace py::literals;

template <class T>
py::array_t<T> to_array(std::span<const T> values) {
  return py::array_t<T>(std::ssize(values), values.data());
}

template <class Kind, class Rows, class KindOfMetric>
std::unique_ptr<Kind> make_index(Object<Rows> rows, KindOfMetric metric, std::size_t threads) {
  const auto& matrix = live(rows).matrix();
  return without_gil(
      [&] { return std::make_unique<Kind>(matrix, metric, interruptible(threads)); });
}

py::array sparse_hashes(Object<SparseRows> self, std::size_t threads) {
  const SparseMatrix& matrix = live(self).matrix();
  const Output<std::uint64_t> hashes({matrix.rows()});
  without_gil([&] { hash_rows(matrix, hashes.values, interruptible(threads)); });
  return hashes.array;
}

py::tuple copy_sparse_rows(Object<SparseIndex> self) {
  const SparseIndex& index = live(self);
  const std::vector<std::size_t> points = index.point_of_each_row();
  const Output<std::size_t> starts({points.size() + 1});
  starts.values[0] = 0;
  for (std::size_t row = 0; row < points.size(); ++row) {
    starts.values[row + 1] = starts.values[row] + index.points().row(points[row]).size();
  }
  const Output<std::uint32_t> columns({starts.values.back()});
  const Output<double> values({starts.values.back()});
  for (std::size_t row = 0; row < points.size(); ++row) {
    const SparseRow cells = index.points().row(points[row]);
    std::ranges::copy(cells.columns, columns.values.data() + starts.values[row]);
    std::ranges::copy(cells.values, values.values.data() + starts.values[row]);
  }
  return py::make_tuple(starts.array, columns.array, values.array);
}

py::array copy_bit_rows(Object<BitIndex> self) {
  const BitIndex& index = live(self);
  const Output<std::uint8_t> bytes({index.row_count(), (index.columns() + 7) / 8});
  index.copy_rows(bytes.values.data());
  return bytes.array;
}

DistanceBlock as_block(const QueryRows& rows) {
  if (const auto* graph = std::get_if<SparseMatrix>(&rows)) return *graph;
  if (const auto* matrix = std::get_if<Matrix>(&rows)) return *matrix;
  throw py::type_error("A block of distances must be an array or SparseRows.");
}

// `block_of` takes an array of query numbers, and returns their distances.
DistanceRows make_distance_rows(std::size_t rows, std::size_t columns, std::size_t rows_per_block,
                                const py::function& block_of) {
  // The core copies a lender without the GIL, so a copy must not touch Python's reference count.
  const auto shared = std::make_shared<const py::function>(block_of);
  return {rows, columns, rows_per_block,
          [shared](std::span<const std::size_t> queries, const DistanceRows::Reader& read) {
            const GilRetaken gil;
            const QueryArgument argument((*shared)(to_array(queries).attr("astype")("intp")));
            const DistanceBlock block = as_block(argument.rows());
            without_gil([&] { read(block); });
          }};
}

std::unique_ptr<RevisedIndex> revise(Object<PointIndex> base,
                                     const Array<std::size_t>& removed_rows,
                                     Object<PointIndex> added) {
  const std::vector<std::size_t> removed = to_vector(view(removed_rows));
  return without_gil([&] { return std::make_unique<RevisedIndex>(base, removed, added); });
}

}  // namespace

void register_index_kinds(py::module_& module) {
  py::native_enum<SparseMetric>(module, "SparseMetric", "enum.Enum")
      .value("cosine", SparseMetric::cosine)
      .value("euclidean", SparseMetric::euclidean)
      .value("manhattan", SparseMetric::manhattan)
      .finalize();
  py::classh<SparseRows>(module, "SparseRows")
      .def(py::init<const Array<std::size_t>&, const Array<std::uint32_t>&, const Array<double>&,
                    std::size_t>(),
           "starts"_a, "columns"_a, "values"_a, "width"_a)
      .def("hashes", &sparse_hashes, "threads"_a);
  py::classh<SparseIndex, PointIndex>(module, "SparseIndex")
      .def(py::init(&make_index<SparseIndex, SparseRows, SparseMetric>), "rows"_a, "metric"_a,
           "threads"_a)
      .def("rows", &copy_sparse_rows);

  py::native_enum<BitMetric>(module, "BitMetric", "enum.Enum")
      .value("hamming", BitMetric::hamming)
      .value("jaccard", BitMetric::jaccard)
      .finalize();
  py::classh<BitRows>(module, "BitRows")
      .def(py::init<const Array<std::uint8_t>&, std::size_t>(), "bytes"_a, "columns"_a);
  py::classh<BitIndex, PointIndex>(module, "BitIndex")
      .def(py::init(&make_index<BitIndex, BitRows, BitMetric>), "rows"_a, "metric"_a, "threads"_a)
      .def("rows", &copy_bit_rows);

  py::classh<DistanceRows>(module, "DistanceRows")
      .def(py::init(&make_distance_rows), "rows"_a, "columns"_a, "rows_per_block"_a, "block_of"_a);
  py::classh<DistanceIndex, PointIndex>(module, "DistanceIndex")
      .def(py::init(
               [](Object<DistanceRows> own) { return std::make_unique<DistanceIndex>(live(own)); }),
           "own"_a);

  py::classh<RevisedIndex, PointIndex>(module, "RevisedIndex")
      .def(py::init(&revise), "base"_a, "removed_rows"_a, "added"_a);
}

}  // namespace nearvote::python
