#include "register_shards.hpp"

#include <pybind11/stl.h>

#include <algorithm>

#include "nearvote/box_tree.hpp"
#include "nearvote/shortlists.hpp"
#include "source.hpp"

namespace nearvote::python {
namespace {

using namespace py::literals;

Shortlists of_source(Object<Source> source, std::size_t ranks, const Array<std::uint32_t>& places,
                     const Array<double>& limits, const OptionalArray<double>& priorities) {
  const NeighborhoodSource& near = *live(source).neighborhoods;
  const ShortlistRequest request{ranks, view(places), view(limits), view(priorities)};
  return without_gil([&] { return make_shortlists(near, request); });
}

template <class T>
Buffer<T> to_buffer(std::span<const T> values) {
  Buffer<T> buffer(values.size());
  std::ranges::copy(values, buffer.begin());
  return buffer;
}

Shortlists from_arrays(std::size_t class_count, std::size_t target_count,
                       const Array<std::uint32_t>& places, const Array<std::size_t>& sizes,
                       const Array<double>& distances, const OptionalArray<double>& masses,
                       const OptionalArray<double>& priorities,
                       const OptionalArray<std::int32_t>& labels,
                       const OptionalArray<double>& targets,
                       const OptionalArray<double>& variances) {
  Shortlists::Columns columns{
      .shares_ties = !priorities,
      .places = to_buffer(view(places)),
      .distances = to_buffer(view(distances)),
      .masses = to_buffer(view(masses)),
      .priorities = to_buffer(view(priorities)),
      .outcomes = {class_count > 0 ? Task::of_classes(class_count) : Task::of_targets(target_count),
                   to_buffer(view(labels)), to_buffer(view(targets)), to_buffer(view(variances))}};
  if (!variances) columns.outcomes.variances.assign(view(targets).size(), 0.0);
  for (const std::size_t size : view(sizes)) columns.starts.push_back(columns.starts.back() + size);
  return Shortlists::checked(std::move(columns));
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
  // With an owner, the array is a view and not a copy. It lives only until astype has read it.
  const py::array_t<T> borrowed(std::ssize(values), values.data(), py::none());
  return borrowed.attr("astype")(py::module_::import("numpy").attr("min_scalar_type")(greatest));
}

// The arguments of from_arrays. They cross the network, so they are as small as is lossless.
py::tuple to_arrays(const Shortlists& lists) {
  const Shortlists::Columns& columns = lists.columns();
  const Outcomes& outcomes = columns.outcomes;
  Buffer<std::size_t> sizes(lists.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    sizes[i] = columns.starts[i + 1] - columns.starts[i];
  }
  return py::make_tuple(outcomes.task.classifies() ? outcomes.task.width() : 0,
                        outcomes.task.targets_per_row(), to_array(columns.places), narrowed(sizes),
                        to_array(columns.distances), unless_all(1, columns.masses),
                        columns.shares_ties ? py::none() : to_array(columns.priorities),
                        narrowed(outcomes.labels), to_array(outcomes.targets),
                        unless_all(0, outcomes.variances));
}

py::tuple reaches(Object<Shortlists> self, double mass) {
  const Output<double> out({live(self).size()});
  without_gil([&] { self->reaches(mass, out.values); });
  return py::make_tuple(to_array(self->columns().places), out.array);
}

Shortlists merge(const std::vector<std::shared_ptr<Shortlists>>& parts, std::size_t size,
                 std::size_t ranks) {
  std::vector<const Shortlists*> borrowed(parts.size());
  std::ranges::transform(parts, borrowed.begin(), [](const auto& part) { return part.get(); });
  return without_gil([&] { return merge_shortlists(borrowed, size, ranks); });
}

Source source(Object<Shortlists> lists, std::size_t first, std::size_t count, DistanceForm form) {
  return {lists, std::make_unique<ShortlistSource>(live(lists), first, count, form)};
}

BoxTree make_box_tree(const Array<double>& corners, double p,
                      const OptionalArray<double>& weights) {
  if (corners.ndim() != 3) throw py::value_error("Expected boxes x 2 corners x columns.");
  return {view(corners), static_cast<std::size_t>(corners.shape(2)), {p, to_vector(view(weights))}};
}

py::list nearest_boxes(Object<BoxTree> self, const Array<double>& queries,
                       const Array<double>& limits, std::size_t first, std::size_t count) {
  const BoxTree& tree = live(self);
  const auto by_box =
      without_gil([&] { return tree.queries_by_box(view(queries), view(limits), first, count); });
  py::list arrays;
  for (const Buffer<std::uint32_t>& places : by_box) arrays.append(to_array(places));
  return arrays;
}

}  // namespace

void register_shards(py::module_& module) {
  py::classh<Shortlists>(module, "Shortlists")
      .def(py::init(&from_arrays), "class_count"_a, "target_count"_a, "places"_a, "sizes"_a,
           "distances"_a, "masses"_a = py::none(), "priorities"_a = py::none(),
           "labels"_a = py::none(), "targets"_a = py::none(), "variances"_a = py::none())
      .def("__reduce__",
           [](Object<Shortlists> self) {
             return py::make_tuple(py::type::of<Shortlists>(), to_arrays(live(self)));
           })
      .def("__len__", [](Object<Shortlists> self) { return live(self).size(); })
      .def("priorities",
           [](Object<Shortlists> self) { return to_array(live(self).columns().priorities); })
      .def("reaches", &reaches, "mass"_a)
      .def("source", &source, "first"_a, "count"_a, "form"_a);
  module.def("make_shortlists", &of_source, "source"_a, "ranks"_a, "places"_a, "limits"_a,
             "priorities"_a);
  module.def("merge_shortlists", &merge, "parts"_a, "size"_a, "ranks"_a);

  py::classh<BoxTree>(module, "BoxTree")
      .def(py::init(&make_box_tree), "corners"_a, "p"_a, "weights"_a)
      .def("queries_by_box", &nearest_boxes, "queries"_a, "limits"_a, "first"_a, "count"_a);
}

}  // namespace nearvote::python
