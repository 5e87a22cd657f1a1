#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "nearvote/index.hpp"

namespace nearvote {

// A neighbour table is the output of a search: row-major, with k entries per query, ordered by
// (distance, row).
struct NeighborTable {
  std::size_t k;
  std::span<std::int64_t> rows;
  std::span<double> distances = {};  // empty: not wanted
};

void find_neighbors(const PointIndex& index, const QueryRows& queries, const NeighborTable& out,
                    const Execution& execution = {});

// The queries are the index's own rows, and none is its own neighbour.
void find_own_neighbors(const PointIndex& index, const NeighborTable& out,
                        const Execution& execution = {});

}  // namespace nearvote
