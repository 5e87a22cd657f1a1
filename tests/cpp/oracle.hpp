#pragma once

// Slow, plain definitions of the right answers. Nothing here calls the library.

#include <optional>
#include <span>
#include <vector>

#include "samples.hpp"

namespace nearvote::test::oracle {

// From the query to each row, for values whose powers neither overflow nor underflow.
std::vector<double> distances(const Table& rows, std::span<const double> query,
                              const Metric& metric = {});

// All rows but `skipped`, by (distance, row).
std::vector<std::size_t> ranked_rows(std::span<const double> distances,
                                     std::optional<std::size_t> skipped = {});

struct Ballot {
  std::vector<double> rank_weights;
  std::vector<double> masses;
  std::vector<double> priorities = {};  // empty: equally distant rows share their ranks
  double distance_power = 0;
  bool tempers_matches = false;
};

// Each row's part in one vote: the weight of its group's ranks, shared by mass.
std::vector<double> shares(std::span<const double> distances, const Ballot& ballot);

std::vector<double> class_scores(std::span<const double> shares,
                                 std::span<const std::int32_t> labels, std::size_t class_count);

}  // namespace nearvote::test::oracle
