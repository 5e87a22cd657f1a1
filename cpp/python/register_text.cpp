#include "register_text.hpp"

#include <pybind11/stl.h>

#include <algorithm>
#include <tuple>

#include "arrays.hpp"
#include "nearvote/derived_columns.hpp"
#include "nearvote/token_weights.hpp"

namespace nearvote::python {
namespace {

using namespace py::literals;
using Pairs = std::vector<std::array<std::size_t, 2>>;
using TextArrays = std::pair<Array<std::uint8_t>, Array<std::int64_t>>;
using TableArrays = std::tuple<Array<Token>, Array<std::int8_t>, Array<double>>;

Texts to_texts(const TextArrays& arrays) { return {view(arrays.first), view(arrays.second)}; }

StridedCells to_cells(const py::array& cells) {
  const bool is_float = cells.dtype().equal(py::dtype::of<float>());
  if (cells.ndim() != 2 || !(is_float || cells.dtype().equal(py::dtype::of<double>()))) {
    throw py::value_error("Expected a 2D array of float32 or float64.");
  }
  return {.data = static_cast<const std::byte*>(cells.data()),
          .rows = static_cast<std::size_t>(cells.shape(0)),
          .columns = static_cast<std::size_t>(cells.shape(1)),
          .row_stride = cells.strides(0),
          .column_stride = cells.strides(1),
          .is_float = is_float};
}

template <class T>
py::array to_array(const std::vector<T>& values) {
  return py::array_t<T>(static_cast<py::ssize_t>(values.size()), values.data());
}

py::array mixed_hashes(const TextArrays& texts, const Array<std::uint64_t>& hashes,
                       std::size_t threads) {
  const Output<std::uint64_t> out({view(hashes).size()});
  std::ranges::copy(view(hashes), out.values.begin());
  without_gil([&] { hash_texts(to_texts(texts), out.values, interruptible(threads)); });
  return out.array;
}

py::array gathered(const TextArrays& texts, const Array<std::size_t>& rows, std::size_t bytes) {
  const Output<std::uint8_t> out({bytes});
  without_gil([&] { gather_texts(to_texts(texts), view(rows), out.values); });
  return out.array;
}

std::shared_ptr<TokenSource> make_source(const std::vector<std::pair<std::size_t, bool>>& columns,
                                         Pairs terms) {
  auto source = std::make_shared<TokenSource>();
  for (const auto& [place, is_date] : columns) source->columns.push_back({place, is_date});
  source->terms = std::move(terms);
  return source;
}

// The rows' keys, where each row's tokens start, and the tokens.
py::tuple read(Object<TokenSource> source, const py::array& cells,
               const std::optional<TextArrays>& texts, const Array<std::size_t>& rows) {
  RowReader reader(live(source), to_cells(cells),
                   texts ? std::optional(to_texts(*texts)) : std::nullopt);
  std::vector<Token> keys;
  std::vector<Token> tokens;
  std::vector<std::int64_t> starts{0};
  without_gil([&] {
    for (const std::size_t row : view(rows)) {
      const RowReader::Row found = reader(row);
      keys.push_back(found.key);
      tokens.insert(tokens.end(), found.tokens.begin(), found.tokens.end());
      starts.push_back(static_cast<std::int64_t>(tokens.size()));
    }
  });
  return py::make_tuple(to_array(keys), to_array(starts), to_array(tokens));
}

py::array find_tokens(const Array<Token>& known, const Array<Token>& tokens) {
  const Output<std::uint32_t> places({view(tokens).size()});
  without_gil([&] { Vocabulary(view(known)).find(view(tokens), places.values); });
  return places.array;
}

py::tuple fit_weights(const Array<std::size_t>& starts, const Array<std::uint32_t>& places,
                      const Array<float>& row_factors, const Array<float>& token_factors,
                      const Array<float>& masses, const Array<std::uint8_t>& folds,
                      const Array<float>& targets, bool is_hinged, const Array<float>& penalties,
                      std::size_t threads) {
  if (targets.ndim() != 2) throw py::value_error("Expected 2D targets.");
  const auto outputs = static_cast<std::size_t>(targets.shape(0));
  const Output<float> weights({outputs, view(token_factors).size()});
  const Output<float> scores({outputs, view(masses).size()});
  const LinearProblem problem{view(starts),        view(places), view(row_factors),
                              view(token_factors), view(masses), view(folds),
                              view(targets),       is_hinged,    view(penalties)};
  without_gil(
      [&] { fit_token_weights(problem, weights.values, scores.values, interruptible(threads)); });
  return py::make_tuple(weights.array, scores.array);
}

TokenTable to_table(const TableArrays& arrays) {
  const auto& [tokens, values, units] = arrays;
  return {view(tokens), view(values), view(units)};
}

std::shared_ptr<Scorer> make_scorer(Object<TokenSource> source,
                                    std::optional<std::size_t> text_column,
                                    const TableArrays& weights, const TableArrays& known_rows,
                                    double lead_gain) {
  return std::make_shared<Scorer>(
      Scorer{live(source), text_column, to_table(weights), to_table(known_rows), lead_gain});
}

std::shared_ptr<DerivedColumns> make_derived(std::vector<std::size_t> dates, Pairs date_pairs,
                                             const std::vector<std::shared_ptr<Scorer>>& scorers) {
  return std::make_shared<DerivedColumns>(
      std::move(dates), std::move(date_pairs),
      std::vector<std::shared_ptr<const Scorer>>(scorers.begin(), scorers.end()));
}

py::array derive(Object<DerivedColumns> self, const py::array& cells,
                 const std::map<std::size_t, TextArrays>& texts, std::size_t threads) {
  const DerivedColumns& derived = live(self);
  const StridedCells table = to_cells(cells);
  std::map<std::size_t, Texts> views;
  for (const auto& [column, arrays] : texts) views[column] = to_texts(arrays);
  const Output<double> out({table.rows, derived.count()});
  without_gil([&] { derived.derive(table, views, out.values, interruptible(threads)); });
  return out.array;
}

}  // namespace

void register_text(py::module_& module) {
  module.attr("MAX_TEXT_BYTES") = kMaxTextBytes;
  module.attr("SCORE_FOLDS") = kScoreFolds;
  module.attr("CYCLES_PER_DATE") = DerivedColumns::kCyclesPerDate;
  module.def("hash_texts", &mixed_hashes, "texts"_a, "hashes"_a, "threads"_a);
  module.def("gather_texts", &gathered, "texts"_a, "rows"_a, "bytes"_a);
  module.def("find_tokens", &find_tokens, "known"_a, "tokens"_a);
  module.def("fit_token_weights", &fit_weights, "starts"_a, "places"_a, "row_factors"_a,
             "token_factors"_a, "masses"_a, "folds"_a, "targets"_a, "is_hinged"_a, "penalties"_a,
             "threads"_a);

  py::classh<TokenSource>(module, "TokenSource")
      .def(py::init(&make_source), "columns"_a, "terms"_a)
      .def("read", &read, "cells"_a, "texts"_a, "rows"_a);

  py::classh<Scorer>(module, "Scorer")
      .def(py::init(&make_scorer), "source"_a, "text_column"_a, "weights"_a, "known_rows"_a,
           "lead_gain"_a);

  py::classh<DerivedColumns>(module, "DerivedColumns")
      .def(py::init(&make_derived), "dates"_a, "date_pairs"_a, "scorers"_a)
      .def("derive", &derive, "cells"_a, "texts"_a, "threads"_a);
}

}  // namespace nearvote::python
