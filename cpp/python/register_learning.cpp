#include <pybind11/stl.h>

#include "arrays.hpp"
#include "nearvote/learning.hpp"

namespace nearvote::python {
namespace {

using namespace py::literals;
using Trials = std::vector<std::pair<Array<std::uint32_t>, std::size_t>>;
using RowLists = std::vector<Array<std::uint32_t>>;

std::shared_ptr<Architecture> make_architecture(const Array<std::size_t>& columns,
                                                const Array<bool>& is_category,
                                                const Array<std::size_t>& curve_counts,
                                                const Array<std::size_t>& knot_counts,
                                                const Array<double>& knots,
                                                const Array<std::size_t>& widths) {
  if (is_category.size() != columns.size() || curve_counts.size() != columns.size() ||
      knot_counts.size() != columns.size()) {
    throw py::value_error("The features' arrays differ in length.");
  }
  std::vector<Feature> features;
  for (std::size_t i = 0; i < view(columns).size(); ++i) {
    features.push_back(
        {view(columns)[i], view(is_category)[i], view(curve_counts)[i], view(knot_counts)[i]});
  }
  return std::make_shared<Architecture>(std::move(features), to_vector(view(knots)), view(widths));
}

// The start, rows and columns of each layer's matrix. A hidden layer's bias follows its matrix.
py::list matrices(Object<Architecture> architecture) {
  py::list found;
  const auto add = [&](const Architecture::Layer& layer) {
    found.append(py::make_tuple(layer.first_weight, layer.fan_in, layer.width));
  };
  for (const auto& layer : live(architecture).hidden_layers()) add(layer);
  add(live(architecture).output_layer());
  return found;
}

std::shared_ptr<Embedding> make_embedding(Object<Architecture> architecture,
                                          const Array<float>& weights,
                                          const Array<float>& projection) {
  if (projection.ndim() != 2) throw py::value_error("Expected a 2D projection.");
  return std::make_shared<Embedding>(live(architecture), view(weights), view(projection),
                                     static_cast<std::size_t>(projection.shape(1)));
}

py::array embed(Object<Embedding> embedding, const py::array& cells, std::size_t threads) {
  const Table table(cells);
  const Embedding& map = live(embedding);
  const Output<float> out({table.matrix().rows(), map.dimensions()});
  without_gil([&] { map.embed(table.matrix(), out.values, interruptible(threads)); });
  return out.array;
}

// Reads the fields of the Python class of the same name.
Recipe to_recipe(const py::handle& recipe) {
  const auto floats = [&](const char* name) {
    return to_vector(view(py::getattr(recipe, name, py::none()).cast<Array<float>>()));
  };
  const auto number = [&](const char* name) {
    return py::getattr(recipe, name, py::none()).cast<float>();
  };
  return {.start_curves = floats("start_curves"),
          .slot_shares = floats("slot_shares"),
          .slot_gains = floats("slot_gains"),
          .parameters = floats("parameters"),
          .rates = floats("rates"),
          .penalties = floats("penalties"),
          .sparsity = number("sparsity"),
          .dropout = number("dropout"),
          .seed = py::getattr(recipe, "seed", py::none()).cast<std::uint64_t>()};
}

std::shared_ptr<Examples> make_examples(Object<Architecture> architecture, const py::array& cells,
                                        const Array<std::size_t>& rows,
                                        const OptionalArray<std::int32_t>& classes,
                                        const OptionalArray<float>& targets,
                                        const Array<float>& masses,
                                        const Array<float>& repeat_masses,
                                        const Array<std::int32_t>& groups, std::size_t threads) {
  const Table table(cells);
  const Architecture& reader = live(architecture);
  return without_gil([&] {
    ExampleFacts facts{to_vector(view(classes)), to_vector(view(targets)), to_vector(view(masses)),
                       to_vector(view(repeat_masses)), to_vector(view(groups))};
    return std::make_shared<Examples>(reader, table.matrix(), view(rows), std::move(facts),
                                      interruptible(threads));
  });
}

std::vector<Trial> to_trials(const Trials& trials) {
  std::vector<Trial> converted;
  for (const auto& [rows, held] : trials) converted.push_back({view(rows), held});
  return converted;
}

std::vector<double> judge(Object<Examples> examples, const Trials& trials,
                          const std::vector<Array<float>>& points, std::size_t threads) {
  const Examples& rows = live(examples);
  const std::vector<Trial> converted = to_trials(trials);
  std::vector<std::span<const float>> views;
  views.reserve(points.size());
  for (const auto& own : points) views.push_back(view(own));
  return without_gil([&] { return judge_points(rows, converted, views, interruptible(threads)); });
}

py::array split_gains(Object<Examples> examples, const RowLists& samples,
                      const Array<std::size_t>& outcomes, std::size_t trees, std::size_t threads) {
  std::vector<std::span<const std::uint32_t>> views;
  for (const auto& rows : samples) views.push_back(view(rows));
  const Output<float> gains({samples.size(), live(examples).architecture.slot_count()});
  without_gil([&] {
    find_split_gains(*examples, views, view(outcomes), trees, gains.values, interruptible(threads));
  });
  return gains.array;
}

std::shared_ptr<Trainer> make_trainer(Object<Examples> examples, const py::list& recipes) {
  live(examples);
  std::vector<Recipe> converted;
  for (const py::handle recipe : recipes) converted.push_back(to_recipe(recipe));
  return std::make_shared<Trainer>(examples, std::move(converted));
}

Trainer& changeable(Object<Trainer> trainer) {
  live(trainer);
  return *trainer;
}

std::vector<double> train(Object<Trainer> trainer, const RowLists& rows, std::size_t batch_size,
                          const Array<float>& paces, float averaging, const Trials& trials,
                          std::size_t threads, const py::object& progress) {
  std::vector<Stint> stints;
  for (const auto& own : rows) stints.push_back({view(own), batch_size, view(paces), averaging});
  const std::vector<Trial> converted = to_trials(trials);
  Trainer& networks = changeable(trainer);
  return without_gil(
      [&] { return networks.train(stints, converted, interruptible(threads, progress)); });
}

py::array copy_of(std::span<const float> values) {
  return py::array_t<float>(static_cast<py::ssize_t>(values.size()), values.data());
}

py::tuple differentiate(Object<Trainer> trainer, std::size_t network,
                        const Array<std::uint32_t>& rows) {
  Trainer& networks = changeable(trainer);
  const Output<float> gradient({parameter_count(networks.architecture())});
  const Output<double> saliences({networks.architecture().features().size()});
  const double loss = without_gil([&] {
    return networks.differentiate(network, view(rows), gradient.values, saliences.values);
  });
  return py::make_tuple(loss, gradient.array, saliences.array);
}

py::array principal_axes(const Array<float>& points, std::size_t count) {
  if (points.ndim() != 2) throw py::value_error("Expected a 2D array.");
  const auto width = static_cast<std::size_t>(points.shape(1));
  const Output<float> axes({count, width});
  without_gil([&] { find_principal_axes(view(points), width, axes.values); });
  return axes.array;
}

}  // namespace

void register_learning(py::module_& module) {
  module.attr("CURVES_PER_SLOT") = kCurvesPerSlot;
  module.attr("FIRST_KNOT_SLOT") = kFirstKnotSlot;

  py::classh<Architecture>(module, "Architecture")
      .def(py::init(&make_architecture), "columns"_a, "is_category"_a, "curve_counts"_a,
           "knot_counts"_a, "knots"_a, "widths"_a)
      .def_property_readonly("matrices", &matrices)
      .def_property_readonly("weight_count",
                             [](Object<Architecture> self) { return live(self).weight_count(); })
      .def_property_readonly("parameter_count",
                             [](Object<Architecture> self) { return parameter_count(live(self)); });

  py::classh<Embedding>(module, "Embedding")
      .def(py::init(&make_embedding), "architecture"_a, "weights"_a, "projection"_a)
      .def("embed", &embed, "cells"_a, "threads"_a);

  py::classh<Examples>(module, "Examples")
      .def(py::init(&make_examples), "architecture"_a, "cells"_a, "rows"_a, "classes"_a,
           "targets"_a, "masses"_a, "repeat_masses"_a, "groups"_a, "threads"_a)
      .def("judge", &judge, "trials"_a, "points"_a, "threads"_a)
      .def("split_gains", &split_gains, "samples"_a, "outcomes"_a, "trees"_a, "threads"_a);

  py::classh<Trainer>(module, "Trainer")
      .def(py::init(&make_trainer), "examples"_a, "recipes"_a)
      .def("train", &train, "rows"_a, "batch_size"_a, "paces"_a, "averaging"_a, "trials"_a,
           "threads"_a, "progress"_a = py::none())
      .def("parameters",
           [](Object<Trainer> self, std::size_t network) {
             return copy_of(live(self).parameters(network));
           })
      .def("restore",
           [](Object<Trainer> self, std::size_t network, const Array<float>& parameters) {
             changeable(self).restore(network, view(parameters));
           })
      .def("weights",
           [](Object<Trainer> self, std::size_t network) {
             return copy_of(changeable(self).weights(network));
           })
      .def("differentiate", &differentiate, "network"_a, "rows"_a);

  module.def("principal_axes", &principal_axes, "points"_a, "count"_a);
}

}  // namespace nearvote::python
