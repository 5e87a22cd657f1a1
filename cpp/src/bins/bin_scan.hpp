#pragma once

#include <cstddef>
#include <span>

#include "nearvote/point_index.hpp"
#include "support/parallel.hpp"

namespace nearvote {

// The scan takes this many consecutive bins at a time.
inline constexpr std::size_t kBinGroup = 8;
// A task has at most this many queries. The more there are, the closer together lie those that
// share a vector.
inline constexpr std::size_t kQueriesPerBinTask = 1024;

// A bin search is a batch of queries, and the bins that are to be ranked for them.
struct BinSearch {
  std::span<const float> centres;  // as BinIndex holds them
  std::size_t bin_count;
  Matrix queries;
  Subset subset;
  std::size_t query_count;
  std::size_t queries_per_task;
  Demand demand;
};

// Ranks the bins for the queries of each task that the worker gets.
using BinScan = void(const BinSearch& search, const RankingSink& sink, Worker& worker);

namespace baseline {
BinScan scan_bins;
}
namespace avx2 {
BinScan scan_bins;
}
namespace avx512 {
BinScan scan_bins;
}

}  // namespace nearvote
