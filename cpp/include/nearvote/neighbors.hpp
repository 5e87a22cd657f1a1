#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "nearvote/index.hpp"

namespace nearvote {

// Row-major, one row of k entries per query, ordered by (distance, row).
struct NeighborTable {
  std::size_t k;
  std::span<std::int64_t> rows;
  std::span<double> distances = {};  // empty: not wanted
};

void find_neighbors(const Index& index, const Matrix& queries, const NeighborTable& out,
                    const Execution& execution = {});

// The queries are the index's own rows, and none is its own neighbour.
void find_own_neighbors(const Index& index, const NeighborTable& out,
                        const Execution& execution = {});

}  // namespace nearvote
