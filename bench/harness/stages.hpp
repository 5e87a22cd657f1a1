#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "nearvote/index.hpp"
#include "samples.hpp"

namespace nearvote::bench {

// Two Gaussian classes, in float32.
struct Problem {
  Problem(std::size_t row_count, std::size_t columns, std::size_t query_count);
  Problem(std::vector<std::int32_t> row_labels, test::Table row_table, test::Table query_table);

  std::vector<std::int32_t> labels;
  test::Table rows;
  test::Table queries;
};

// Each time is the best of a few runs, in seconds.
struct Timings {
  Algorithm algorithm = Algorithm::automatic;  // the one in use
  double build = 0;
  double heap = 0;       // per key, to select the k smallest of a query's distances
  double bisection = 0;  // the same, with the search's own selector
  double search = 0;     // per query, for the list of neighbours
  double vote = 0;       // per query, for the search and the vote together
  bool is_right = true;
};

struct VoteTiming {
  double seconds = 0;  // per query, for the search and the vote together
  bool is_right = true;
};

// `index` must hold the problem's rows.
VoteTiming time_vote(const Problem& problem, const PointIndex& index, std::size_t k,
                     const Execution& execution);

Timings run_stages(const Problem& problem, const IndexOptions& options, std::size_t threads);

}  // namespace nearvote::bench
