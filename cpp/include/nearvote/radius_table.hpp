#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "nearvote/point_index.hpp"

namespace nearvote {

// A radius table holds, for each query, the training rows at a distance of at most its radius,
// ordered by (distance, row). Its memory follows the number of rows found.
class RadiusTable {
 public:
  // `radii` has one value for all queries, or one for each. Without `queries`, they are the index's
  // own rows, and none is its own neighbour.
  RadiusTable(const PointIndex& index, const QueryRows* queries, std::span<const double> radii,
              bool with_distances, const Execution& execution = {});
  RadiusTable(const RadiusTable&) = delete;
  RadiusTable& operator=(const RadiusTable&) = delete;
  ~RadiusTable() = default;

  // In the output, query i has the entries from starts()[i] up to starts()[i + 1].
  std::span<const std::size_t> starts() const { return starts_; }
  // `distances` is empty unless they were asked for.
  void write(std::span<std::int64_t> rows, std::span<double> distances,
             const Execution& execution = {}) const;

 private:
  // A page holds the entries of some of one thread's queries. It never grows, so they never move.
  struct Page {
    Buffer<std::uint32_t> rows;
    Buffer<double> distances;
    std::size_t used = 0;
  };
  struct Entries {
    const std::uint32_t* rows = nullptr;
    const double* distances = nullptr;
  };
  class Writer;

  bool with_distances_;
  std::vector<std::size_t> starts_;
  std::vector<Entries> entries_;  // by query
  std::list<std::list<Page>> thread_pages_;
};

}  // namespace nearvote
