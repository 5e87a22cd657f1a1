#include "register_shards.hpp"

#include <pybind11/complex.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <complex>

#include "nearvote/held_out.hpp"
#include "nearvote/shortlists.hpp"
#include "source.hpp"

namespace nearvote::python {
namespace {

using namespace py::literals;

// A position travels as distance + i * priority, since NumPy orders complex numbers that way.
using Positions = Array<std::complex<double>>;

// An electorate that answers with shortlists.
class Shard {
 public:
  Shard(const std::shared_ptr<Index>& index, const RowFacts& facts)
      : index_(index), electorate_(*index, facts) {}

  const Electorate& electorate() const { return electorate_; }

 private:
  std::shared_ptr<const Index> index_;
  Electorate electorate_;
};

std::unique_ptr<Shard> make_shard(Object<Index> index, std::size_t class_count,
                                  const py::array& outcomes, const OptionalArray<double>& masses,
                                  const OptionalArray<double>& priorities) {
  const auto labels = class_count > 0 ? std::optional(Array<std::int32_t>(outcomes)) : std::nullopt;
  const auto targets = labels ? std::nullopt : std::optional(Array<double>(outcomes));
  const RowFacts facts{.class_count = class_count,
                       .labels = view(labels),
                       .target_count = view(targets).size() / live(index).row_count(),
                       .targets = view(targets),
                       .masses = view(masses),
                       .priorities = view(priorities)};
  return without_gil([&] { return std::make_unique<Shard>(index, facts); });
}

Shortlists near(Object<Shard> self, const py::array& queries, std::size_t ranks,
                std::size_t threads) {
  const Shard& shard = live(self);
  const Table table(queries);
  const QueryBatch source(shard.electorate(), table.matrix(), interruptible(threads));
  return without_gil([&] { return make_shortlists(shard.electorate(), source, ranks); });
}

Shortlists left_out(Object<Shard> self, const Array<std::size_t>& rows,
                    const Array<double>& removed_masses, std::size_t ranks, std::size_t threads) {
  const Shard& shard = live(self);
  return without_gil([&] {
    const LeaveOneOut source(shard.electorate(), to_vector(view(rows)),
                             to_vector(view(removed_masses)), interruptible(threads));
    return make_shortlists(shard.electorate(), source, ranks);
  });
}

template <class T>
Buffer<T> to_buffer(std::span<const T> values) {
  return {values.begin(), values.end()};
}

Shortlists from_arrays(std::size_t class_count, std::size_t target_count,
                       const Array<std::size_t>& sizes, const Array<double>& distances,
                       const OptionalArray<double>& masses, const OptionalArray<double>& priorities,
                       const OptionalArray<std::int32_t>& labels,
                       const OptionalArray<double>& targets,
                       const OptionalArray<double>& variances) {
  Shortlists::Columns columns{
      .shares_ties = !priorities,
      .distances = to_buffer(view(distances)),
      .masses = masses ? to_buffer(view(masses)) : Buffer<double>(view(distances).size(), 1.0),
      .priorities = to_buffer(view(priorities)),
      .outcomes = {class_count > 0 ? Task::of_classes(class_count) : Task::of_targets(target_count),
                   to_buffer(view(labels)), to_buffer(view(targets)), to_buffer(view(variances))}};
  if (!variances) columns.outcomes.variances.assign(view(targets).size(), 0.0);
  for (const std::size_t size : view(sizes)) columns.starts.push_back(columns.starts.back() + size);
  return Shortlists(std::move(columns));
}

template <class T>
py::object to_array(const Buffer<T>& values) {
  return py::array_t<T>(std::ssize(values), values.data());
}

py::object unless_all(double usual, const Buffer<double>& values) {
  return std::ranges::count(values, usual) == std::ssize(values) ? py::none() : to_array(values);
}

// In the smallest unsigned type that holds them.
template <class T>
py::object narrowed(const Buffer<T>& values) {
  const T greatest = values.empty() ? 0 : std::ranges::max(values);
  return to_array(values).attr("astype")(
      py::module_::import("numpy").attr("min_scalar_type")(greatest));
}

// The arguments of from_arrays. They cross the network, so they are as small as is lossless.
py::tuple to_arrays(const Shortlists& lists) {
  const Shortlists::Columns& columns = lists.columns();
  const Outcomes& outcomes = columns.outcomes;
  Buffer<std::size_t> sizes(lists.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    sizes[i] = columns.starts[i + 1] - columns.starts[i];
  }
  return py::make_tuple(
      outcomes.task.classifies() ? outcomes.task.width() : 0, outcomes.task.targets_per_row(),
      narrowed(sizes), to_array(columns.distances), unless_all(1, columns.masses),
      columns.shares_ties ? py::none() : to_array(columns.priorities), narrowed(outcomes.labels),
      to_array(outcomes.targets), unless_all(0, outcomes.variances));
}

py::object positions_at(Object<Shortlists> self, double mass) {
  const Shortlists& lists = live(self);
  const Output<std::complex<double>> out({lists.size()});
  std::ranges::transform(lists.positions_at(mass), out.values.begin(), [](Position position) {
    return std::complex(position.distance, position.priority);
  });
  if (!lists.columns().shares_ties) return out.array;
  return out.array.attr("real").attr("copy")();
}

Shortlists between(Object<Shortlists> self, const Positions& after, const Positions& until) {
  const Shortlists& lists = live(self);
  const auto unpacked = [](const Positions& packed) {
    std::vector<Position> positions;
    for (const auto value : view(packed)) positions.push_back({value.real(), value.imag()});
    return positions;
  };
  return without_gil([&] { return lists.between(unpacked(after), unpacked(until)); });
}

Shortlists spread(Object<Shortlists> self, const Array<std::size_t>& places, std::size_t size) {
  return live(self).spread(to_vector(view(places)), size);
}

Shortlists merge(const std::vector<std::shared_ptr<Shortlists>>& parts, std::size_t ranks) {
  std::vector<const Shortlists*> borrowed(parts.size());
  std::ranges::transform(parts, borrowed.begin(), [](const auto& part) { return part.get(); });
  return without_gil([&] { return merge_shortlists(borrowed, ranks); });
}

Source source(Object<Shortlists> lists, std::size_t first, std::size_t count, DistanceForm form) {
  return {lists, std::make_unique<ShortlistSource>(live(lists), first, count, form)};
}

}  // namespace

void register_shards(py::module_& module) {
  py::classh<Shortlists>(module, "Shortlists")
      .def(py::init(&from_arrays), "class_count"_a, "target_count"_a, "sizes"_a, "distances"_a,
           "masses"_a = py::none(), "priorities"_a = py::none(), "labels"_a = py::none(),
           "targets"_a = py::none(), "variances"_a = py::none())
      .def("__reduce__",
           [](Object<Shortlists> self) {
             return py::make_tuple(py::type::of<Shortlists>(), to_arrays(live(self)));
           })
      .def("__sizeof__", [](Object<Shortlists> self) { return live(self).memory_bytes(); })
      .def("__len__", [](Object<Shortlists> self) { return live(self).size(); })
      .def("positions_at", &positions_at, "mass"_a)
      .def("between", &between, "after"_a, "until"_a)
      .def("spread", &spread, "places"_a, "size"_a)
      .def("source", &source, "first"_a, "count"_a, "form"_a);
  module.def("merge_shortlists", &merge, "parts"_a, "ranks"_a);

  py::classh<Shard>(module, "Shard")
      .def(py::init(&make_shard), "index"_a, "class_count"_a, "outcomes"_a, "masses"_a,
           "priorities"_a)
      .def("near", &near, "queries"_a, "ranks"_a, "threads"_a)
      .def("left_out", &left_out, "rows"_a, "removed_masses"_a, "ranks"_a, "threads"_a);
}

}  // namespace nearvote::python
