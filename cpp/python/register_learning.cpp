#include <pybind11/stl.h>

#include "arrays.hpp"
#include "nearvote/learning.hpp"
#include "nearvote/quantized_embedding.hpp"

namespace nearvote::python {
namespace {

using namespace py::literals;
using Validations = std::vector<std::pair<Array<std::uint32_t>, std::size_t>>;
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

// The columns of some 2-D arrays side by side. Only what is not float32 or float64 is copied.
class SideBySide {
 public:
  explicit SideBySide(const py::array& cells, const std::optional<py::array>& more = {}) {
    add(cells);
    if (more) add(*more);
  }

  const StridedTable& table() const { return table_; }

 private:
  void add(const py::array& given) {
    if (given.ndim() != 2) throw py::value_error("Expected a 2D array.");
    const auto rows = static_cast<std::size_t>(given.shape(0));
    if (!owners_.empty() && rows != table_.rows)
      throw py::value_error("The rows differ in number.");
    table_.rows = rows;
    if (given.dtype().equal(py::dtype::of<float>())) {
      add<float>(given);
    } else {
      add<double>(py::array_t<double, py::array::forcecast>(given));
    }
  }

  template <class T>
  void add(const py::array& array) {
    const auto columns = static_cast<std::size_t>(array.shape(1));
    if (columns > kMaxColumns) throw py::value_error("The table has too many columns.");
    table_.append<T>(array.data(), columns, array.strides(0), array.strides(1));
    owners_.push_back(array);
  }

  std::vector<py::array> owners_;
  StridedTable table_;
};

template <class Map>
std::shared_ptr<Map> make_embedding(Object<Architecture> architecture, const Array<float>& weights,
                                    const Array<float>& projection) {
  if (projection.ndim() != 2) throw py::value_error("Expected a 2D projection.");
  return std::make_shared<Map>(live(architecture), view(weights), view(projection),
                               static_cast<std::size_t>(projection.shape(1)));
}

template <class Map>
py::array embed(Object<Map> embedding, const py::array& cells,
                const std::optional<py::array>& derived, std::size_t axes, std::size_t threads) {
  const SideBySide columns(cells, derived);
  const Map& map = live(embedding);
  axes = std::min(axes, map.dimensions());
  const Output<float> out({columns.table().rows, axes});
  without_gil([&] { map.embed(columns.table(), axes, out.values, interruptible(threads)); });
  return out.array;
}

template <class Map>
void register_embedding(py::module_& module, const char* name) {
  py::classh<Map>(module, name)
      .def(py::init(&make_embedding<Map>), "architecture"_a, "weights"_a, "projection"_a)
      .def("embed", &embed<Map>, "cells"_a, "derived"_a, "axes"_a, "threads"_a);
}

template <class T>
T field(const py::handle& object, const char* name) {
  return py::getattr(object, name, py::none()).cast<T>();
}

// Reads the fields of the Python class of the same name.
Recipe to_recipe(const py::handle& recipe) {
  const auto floats = [&](const char* name) {
    return to_vector(view(field<Array<float>>(recipe, name)));
  };
  return {.start_curves = floats("start_curves"),
          .slot_shares = floats("slot_shares"),
          .slot_gains = floats("slot_gains"),
          .parameters = floats("parameters"),
          .rates = floats("rates"),
          .penalties = floats("penalties"),
          .sparsity = field<float>(recipe, "sparsity"),
          .dropout = field<float>(recipe, "dropout"),
          .seed = field<std::uint64_t>(recipe, "seed"),
          .imitates = field<bool>(recipe, "imitates")};
}

std::shared_ptr<LocatedRows> make_located_rows(
    Object<Architecture> architecture, const py::array& cells, const Array<std::size_t>& rows,
    const OptionalArray<std::int32_t>& classes, const OptionalArray<float>& targets,
    const Array<float>& masses, const Array<float>& repeat_masses,
    const Array<std::int32_t>& groups, std::size_t threads) {
  const SideBySide columns(cells);
  const Architecture& reader = live(architecture);
  return without_gil([&] {
    TrainingFacts facts{to_vector(view(classes)), to_vector(view(targets)), to_vector(view(masses)),
                        to_vector(view(repeat_masses)), to_vector(view(groups))};
    return std::make_shared<LocatedRows>(reader, columns.table(), view(rows), std::move(facts),
                                         interruptible(threads));
  });
}

std::vector<Validation> to_validations(const Validations& validations) {
  std::vector<Validation> converted;
  for (const auto& [rows, scored] : validations) converted.push_back({view(rows), scored});
  return converted;
}

double validate(Object<LocatedRows> data, const Array<std::uint32_t>& rows, std::size_t scored,
                const Array<float>& points) {
  const LocatedRows& known = live(data);
  return without_gil([&] { return validate_points(known, {view(rows), scored}, view(points)); });
}

py::array split_gains(Object<LocatedRows> data, const RowLists& samples,
                      const Array<std::size_t>& outcomes, std::size_t trees, std::size_t threads) {
  std::vector<std::span<const std::uint32_t>> views;
  for (const auto& rows : samples) views.push_back(view(rows));
  const Output<float> gains({samples.size(), live(data).architecture.slot_count()});
  without_gil([&] {
    find_split_gains(*data, views, view(outcomes), trees, gains.values, interruptible(threads));
  });
  return gains.array;
}

std::shared_ptr<Trainer> make_trainer(Object<LocatedRows> data, const py::list& recipes) {
  live(data);
  std::vector<Recipe> converted;
  for (const py::handle recipe : recipes) converted.push_back(to_recipe(recipe));
  return std::make_shared<Trainer>(data, std::move(converted));
}

Trainer& changeable(Object<Trainer> trainer) {
  live(trainer);
  return *trainer;
}

// `round` has the fields of a TrainingRound but the rows, of which each network has its own.
std::vector<double> train(Object<Trainer> trainer, const RowLists& rows, const py::object& round,
                          const Validations& validations, std::size_t threads,
                          const py::object& progress) {
  const auto learning_rates = field<Array<float>>(round, "learning_rates");
  std::vector<TrainingRound> rounds;
  for (const auto& own : rows) {
    rounds.push_back({.rows = view(own),
                      .batch_size = field<std::size_t>(round, "batch_size"),
                      .learning_rates = view(learning_rates),
                      .averaging = field<float>(round, "averaging"),
                      .curve_period = field<std::size_t>(round, "curve_period"),
                      .neighborhoods = field<std::size_t>(round, "neighborhoods")});
  }
  const std::vector<Validation> converted = to_validations(validations);
  Trainer& networks = changeable(trainer);
  return without_gil(
      [&] { return networks.train(rounds, converted, interruptible(threads, progress)); });
}

py::array copy_of(std::span<const float> values) {
  return py::array_t<float>(static_cast<py::ssize_t>(values.size()), values.data());
}

py::tuple differentiate(Object<Trainer> trainer, std::size_t network,
                        const Array<std::uint32_t>& rows) {
  Trainer& networks = changeable(trainer);
  const Output<float> gradient({parameter_count(networks.architecture())});
  const double loss =
      without_gil([&] { return networks.differentiate(network, view(rows), gradient.values); });
  return py::make_tuple(loss, gradient.array);
}

py::tuple principal_axes(const Array<float>& points, std::size_t count) {
  if (points.ndim() != 2) throw py::value_error("Expected a 2D array.");
  const auto width = static_cast<std::size_t>(points.shape(1));
  const Output<float> axes({count, width});
  const auto variances =
      without_gil([&] { return find_principal_axes(view(points), width, axes.values); });
  return py::make_tuple(axes.array, copy_of(variances));
}

}  // namespace

void register_learning(py::module_& module) {
  module.attr("CURVES_PER_SLOT") = kCurvesPerSlot;
  module.attr("FIRST_KNOT_SLOT") = kFirstKnotSlot;
  module.attr("LAYER_STEP") = kLayerStep;
  module.attr("MAX_CATEGORY_CODES") = kMaxCategoryCodes;

  py::classh<Architecture>(module, "Architecture")
      .def(py::init(&make_architecture), "columns"_a, "is_category"_a, "curve_counts"_a,
           "knot_counts"_a, "knots"_a, "widths"_a)
      .def_property_readonly("matrices", &matrices)
      .def_property_readonly("weight_count",
                             [](Object<Architecture> self) { return live(self).weight_count(); })
      .def_property_readonly("parameter_count",
                             [](Object<Architecture> self) { return parameter_count(live(self)); });

  register_embedding<Embedding>(module, "Embedding");
  register_embedding<QuantizedEmbedding>(module, "QuantizedEmbedding");

  py::classh<LocatedRows>(module, "LocatedRows")
      .def(py::init(&make_located_rows), "architecture"_a, "cells"_a, "rows"_a, "classes"_a,
           "targets"_a, "masses"_a, "repeat_masses"_a, "groups"_a, "threads"_a)
      .def("validate", &validate, "rows"_a, "scored"_a, "points"_a)
      .def("split_gains", &split_gains, "samples"_a, "outcomes"_a, "trees"_a, "threads"_a);

  py::classh<Trainer>(module, "Trainer")
      .def(py::init(&make_trainer), "data"_a, "recipes"_a)
      .def("train", &train, "rows"_a, "round"_a, "validations"_a, "threads"_a,
           "progress"_a = py::none())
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
