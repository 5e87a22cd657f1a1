#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "nearvote/electorate.hpp"
#include "nearvote/held_out.hpp"
#include "nearvote/mean.hpp"
#include "nearvote/medians.hpp"
#include "nearvote/tuning.hpp"
#include "nearvote/vote.hpp"
#include "query_argument.hpp"
#include "source.hpp"

namespace nearvote::python {
namespace {

using namespace py::literals;

// An indexed electorate keeps alive the index that its electorate borrows.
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

// From where held-out rows ask, if not from their own points.
struct OwnQueries {
  explicit OwnQueries(const std::optional<py::array>& array) {
    if (array) matrix = table.emplace(*array).matrix();
  }

  std::optional<Table> table;
  std::optional<Matrix> matrix;
};

Source leave_one_out(Object<IndexedElectorate> voters, const Array<std::size_t>& rows,
                     const Array<double>& removed_masses, std::size_t threads,
                     const py::object& progress, const std::optional<py::array>& queries) {
  const OwnQueries own(queries);
  return {keep_alive(voters, progress, own), without_gil([&] {
            return std::make_unique<LeaveOneOut>(live(voters).electorate, to_vector(view(rows)),
                                                 to_vector(view(removed_masses)),
                                                 interruptible(threads, progress), own.matrix);
          })};
}

Source leave_groups_out(Object<IndexedElectorate> voters, const Array<std::size_t>& rows,
                        const Array<std::uint64_t>& groups, std::size_t threads,
                        const py::object& progress, const std::optional<py::array>& queries) {
  const OwnQueries own(queries);
  return {keep_alive(voters, progress, own), without_gil([&] {
            return std::make_unique<LeaveGroupsOut>(live(voters).electorate, to_vector(view(rows)),
                                                    to_vector(view(groups)),
                                                    interruptible(threads, progress), own.matrix);
          })};
}

Rule make_rule(const Array<double>& weights, double distance_power, bool tempers_matches) {
  const auto ranks = static_cast<std::size_t>(weights.ndim() == 2 ? weights.shape(1) : 0);
  return Rule(view(weights), distance_power, ranks, tempers_matches);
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
  const Output<double> out({near.size(), near.outcomes().task.width()});
  const VoteOptions options{.class_weights = view(class_weights)};
  without_gil([&] { predict_probabilities(near, live(rule), options, out.values); });
  return out.array;
}

py::tuple means(Object<Source> source, Object<Rule> rule, bool with_deviations) {
  const NeighborhoodSource& near = *live(source).neighborhoods;
  const Output<double> mean({near.size(), near.outcomes().task.targets_per_row()});
  const Output<double> deviation(
      {with_deviations ? near.size() : 0, near.outcomes().task.targets_per_row()});
  without_gil([&] { predict_means(near, live(rule), mean.values, deviation.values); });
  return py::make_tuple(mean.array, deviation.array);
}

py::array distances_by_rank(Object<Source> source, std::size_t ranks) {
  const Output<double> out({live(source).neighborhoods->size(), ranks});
  without_gil([&] { rank_distances(*live(source).neighborhoods, ranks, out.values); });
  return out.array;
}

using Rules = std::vector<std::shared_ptr<Rule>>;

std::vector<const Rule*> borrowed(const Rules& rules) {
  if (rules.empty()) throw py::value_error("There must be at least one rule.");
  std::vector<const Rule*> pointers;
  pointers.reserve(rules.size());
  for (const auto& rule : rules) pointers.push_back(&live(rule));
  return pointers;
}

py::array losses(Object<Source> source, const Rules& rules, Loss loss,
                 const OptionalArray<std::int32_t>& labels, const OptionalArray<double>& targets,
                 const Array<double>& weights, const Array<std::int32_t>& batches,
                 std::size_t batch_count, VoteTies ties, const OptionalArray<double>& class_weights,
                 const OptionalArray<double>& log_floors) {
  const Truth truth{view(labels), view(targets), view(weights),
                    batch_count,  view(batches), view(log_floors)};
  const std::vector<double> sums = without_gil([&] {
    return score_rules(*live(source).neighborhoods, borrowed(rules), truth, loss,
                       {ties, view(class_weights)});
  });
  const std::size_t measures = sums.size() / (batch_count * rules.size());
  return py::array_t<double>({measures, batch_count, rules.size()}, sums.data());
}

py::array answers(Object<Source> source, const Rules& rules,
                  const OptionalArray<double>& class_weights) {
  const NeighborhoodSource& near = *live(source).neighborhoods;
  const Output<double> out({near.size(), rules.size(), near.outcomes().task.width()});
  const VoteOptions options{.class_weights = view(class_weights)};
  without_gil([&] { answer_under_rules(near, borrowed(rules), options, out.values); });
  return out.array;
}

py::array medians(Object<Source> source, const Rules& rules) {
  const NeighborhoodSource& near = *live(source).neighborhoods;
  const Output<double> out({near.size(), rules.size(), near.outcomes().task.targets_per_row()});
  without_gil([&] { medians_under_rules(near, borrowed(rules), out.values); });
  return out.array;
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

  py::classh<Rule>(module, "Rule")
      .def(py::init(&make_rule), "weights"_a, "distance_power"_a, "tempers_matches"_a = false);

  py::classh<Source> source(module, "Source");
  source.def("classes", &classes, "rule"_a, "ties"_a, "class_weights"_a)
      .def("probabilities", &probabilities, "rule"_a, "class_weights"_a)
      .def("means", &means, "rule"_a, "with_deviations"_a)
      .def("rank_distances", &distances_by_rank, "ranks"_a)
      .def("losses", &losses, "rules"_a, "loss"_a, "labels"_a, "targets"_a, "weights"_a,
           "batches"_a, "batch_count"_a, "ties"_a, "class_weights"_a, "log_floors"_a)
      .def("medians", &medians, "rules"_a)
      .def("answers", &answers, "rules"_a, "class_weights"_a);
  register_evidence(source);

  py::classh<IndexedElectorate>(module, "Electorate")
      .def(py::init(&make_electorate), "index"_a, "class_count"_a, "labels"_a, "targets"_a,
           "masses"_a, "priorities"_a)
      .def("query_batch", &query_batch, "queries"_a, "threads"_a, "progress"_a)
      .def("leave_one_out", &leave_one_out, "rows"_a, "removed_masses"_a, "threads"_a, "progress"_a,
           "queries"_a = py::none())
      .def("leave_groups_out", &leave_groups_out, "rows"_a, "groups"_a, "threads"_a, "progress"_a,
           "queries"_a = py::none());
}

}  // namespace nearvote::python
