#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "nearvote/electorate.hpp"
#include "nearvote/mean.hpp"
#include "nearvote/tuning.hpp"
#include "nearvote/vote.hpp"
#include "query_argument.hpp"
#include "source.hpp"

namespace nearvote::python {
namespace {

using namespace py::literals;

struct IndexedElectorate {
  std::shared_ptr<const PointIndex> index;
  Electorate electorate;
};

std::shared_ptr<IndexedElectorate> make_electorate(Object<PointIndex> index,
                                                   std::size_t class_count,
                                                   const OptionalArray<std::int32_t>& labels,
                                                   const OptionalArray<double>& targets,
                                                   const OptionalArray<double>& masses,
                                                   const OptionalArray<double>& priorities) {
  const RowFacts facts{class_count,   view(labels), view(targets).size() / live(index).row_count(),
                       view(targets), view(masses), view(priorities)};
  return without_gil([&] {
    return std::make_shared<IndexedElectorate>(
        IndexedElectorate{index, {*index, facts, interruptible(1)}});
  });
}

Source query_batch(Object<IndexedElectorate> voters, const py::object& queries, std::size_t threads,
                   const py::object& progress) {
  const QueryArgument argument(queries);
  return {keep_alive(voters, argument, progress),
          std::make_unique<QueryBatch>(live(voters).electorate, argument.rows(),
                                       interruptible(threads, progress))};
}

Source leave_one_out(Object<IndexedElectorate> voters, const Array<std::size_t>& rows,
                     const Array<double>& removed_masses, std::size_t threads,
                     const py::object& progress) {
  return {keep_alive(voters, progress), without_gil([&] {
            return std::make_unique<LeaveOneOut>(live(voters).electorate, to_vector(view(rows)),
                                                 to_vector(view(removed_masses)),
                                                 interruptible(threads, progress));
          })};
}

Rule make_rule(const Array<double>& weights, double distance_power) {
  const auto ranks = static_cast<std::size_t>(weights.ndim() == 2 ? weights.shape(1) : 0);
  return Rule(view(weights), distance_power, ranks);
}

py::array classes(Object<Source> source, Object<Rule> rule, VoteTies ties,
                  const OptionalArray<double>& class_weights) {
  const NeighborhoodSource& near = *live(source).neighborhoods;
  const Output<std::int32_t> out({near.size()});
  without_gil([&] { predict_classes(near, live(rule), {ties, view(class_weights)}, out.values); });
  return out.array;
}

py::array probabilities(Object<Source> source, Object<Rule> rule,
                        const OptionalArray<double>& class_weights) {
  const NeighborhoodSource& near = *live(source).neighborhoods;
  const Output<double> out({near.size(), near.outcomes().class_count});
  const VoteOptions options{.class_weights = view(class_weights)};
  without_gil([&] { predict_probabilities(near, live(rule), options, out.values); });
  return out.array;
}

py::tuple means(Object<Source> source, Object<Rule> rule, bool with_deviations) {
  const NeighborhoodSource& near = *live(source).neighborhoods;
  const Output<double> mean({near.size(), near.outcomes().target_count});
  const Output<double> deviation({with_deviations ? near.size() : 0, near.outcomes().target_count});
  without_gil([&] { predict_means(near, live(rule), mean.values, deviation.values); });
  return py::make_tuple(mean.array, deviation.array);
}

py::array distances_by_rank(Object<Source> source, std::size_t ranks) {
  const Output<double> out({live(source).neighborhoods->size(), ranks});
  without_gil([&] { rank_distances(*live(source).neighborhoods, ranks, out.values); });
  return out.array;
}

py::array fold_losses(Object<Source> source, const std::vector<std::shared_ptr<Rule>>& rules,
                      Loss loss, const OptionalArray<std::int32_t>& labels,
                      const OptionalArray<double>& targets, const Array<double>& weights,
                      std::size_t folds, VoteTies ties,
                      const OptionalArray<double>& class_weights) {
  std::vector<const Rule*> borrowed;
  borrowed.reserve(rules.size());
  for (const auto& rule : rules) borrowed.push_back(&live(rule));
  const Cases cases{view(labels), view(targets), view(weights), folds};
  const std::vector<double> losses = without_gil([&] {
    return score_rules(*live(source).neighborhoods, borrowed, cases, loss,
                       {ties, view(class_weights)});
  });
  return py::array_t<double>({folds, rules.size()}, losses.data());
}

}  // namespace

void register_voting(py::module_& module) {
  py::native_enum<VoteTies>(module, "VoteTies", "enum.Enum")
      .value("first", VoteTies::first)
      .value("nearest", VoteTies::nearest)
      .finalize();
  py::native_enum<Loss>(module, "Loss", "enum.Enum")
      .value("brier", Loss::brier)
      .value("error", Loss::error_rate)
      .value("log_loss", Loss::log_loss)
      .value("squared_error", Loss::squared_error)
      .value("absolute_error", Loss::absolute_error)
      .finalize();

  py::classh<Rule>(module, "Rule").def(py::init(&make_rule), "weights"_a, "distance_power"_a);

  py::classh<Source>(module, "Source")
      .def("classes", &classes, "rule"_a, "ties"_a, "class_weights"_a)
      .def("probabilities", &probabilities, "rule"_a, "class_weights"_a)
      .def("means", &means, "rule"_a, "with_deviations"_a)
      .def("rank_distances", &distances_by_rank, "ranks"_a)
      .def("fold_losses", &fold_losses, "rules"_a, "loss"_a, "labels"_a, "targets"_a, "weights"_a,
           "folds"_a, "ties"_a, "class_weights"_a);

  py::classh<IndexedElectorate>(module, "Electorate")
      .def(py::init(&make_electorate), "index"_a, "class_count"_a, "labels"_a, "targets"_a,
           "masses"_a, "priorities"_a)
      .def("query_batch", &query_batch, "queries"_a, "threads"_a, "progress"_a)
      .def("leave_one_out", &leave_one_out, "rows"_a, "removed_masses"_a, "threads"_a,
           "progress"_a);
}

}  // namespace nearvote::python
