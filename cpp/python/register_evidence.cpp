#include <pybind11/stl.h>

#include "nearvote/bin_index.hpp"
#include "nearvote/evidence.hpp"
#include "source.hpp"

namespace nearvote::python {
namespace {

using namespace py::literals;

// As the arrays of a sparse matrix: where each query's entries start, then their rows, shares and
// distances. Over bins, `points` are the own coordinates of the rows and of the queries.
py::tuple row_shares(Object<Source> source, Object<Rule> rule,
                     const OptionalArray<double>& class_weights, std::size_t most,
                     const std::optional<std::pair<py::array, py::array>>& points) {
  const NeighborhoodSource& near = *live(source).neighborhoods;
  std::vector<std::vector<RowShare>> by_query;
  if (points) {
    const Table rows(points->first);
    const Table queries(points->second);
    by_query = without_gil([&] {
      return nearest_binned_rows(near, live(rule), view(class_weights), most, rows.matrix(),
                                 queries.matrix());
    });
  } else {
    by_query =
        without_gil([&] { return share_votes(near, live(rule), view(class_weights), most); });
  }
  const Output<std::int64_t> starts({by_query.size() + 1});
  starts.values[0] = 0;
  for (std::size_t query = 0; query < by_query.size(); ++query) {
    starts.values[query + 1] = starts.values[query] + std::ssize(by_query[query]);
  }
  const auto entries = static_cast<std::size_t>(starts.values.back());
  const Output<std::int32_t> rows({entries});
  const Output<double> shares({entries});
  const Output<double> distances({most > 0 ? entries : 0});
  std::size_t place = 0;
  for (const std::vector<RowShare>& of_query : by_query) {
    for (const RowShare& each : of_query) {
      if (most > 0) distances.values[place] = each.distance;
      rows.values[place] = static_cast<std::int32_t>(each.row);
      shares.values[place++] = each.share;
    }
  }
  return py::make_tuple(starts.array, rows.array, shares.array, distances.array);
}

py::array quantiles(Object<Source> source, Object<Rule> rule, const Array<double>& levels) {
  const NeighborhoodSource& near = *live(source).neighborhoods;
  const Output<double> out(
      {near.size(), near.outcomes().task.targets_per_row(), view(levels).size()});
  without_gil([&] { predict_quantiles(near, live(rule), view(levels), out.values); });
  return out.array;
}

py::tuple logging_distances(Object<Source> source, std::size_t ranks) {
  const NeighborhoodSource& near = *live(source).neighborhoods;
  const Output<double> means({near.size()});
  std::ranges::fill(means.values, 0.0);
  Source log{keep_alive(source, means.array),
             std::make_unique<DistanceLog>(near, ranks, means.values)};
  return py::make_tuple(std::move(log), means.array);
}

}  // namespace

void register_evidence(py::classh<Source>& source) {
  source
      .def("row_shares", &row_shares, "rule"_a, "class_weights"_a, "most"_a,
           "points"_a = py::none())
      .def("quantiles", &quantiles, "rule"_a, "levels"_a)
      .def("logging_distances", &logging_distances, "ranks"_a);
}

}  // namespace nearvote::python
