#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "nearvote/buffer.hpp"

namespace nearvote {

// What each voter says. A voter is a training row, or several equal rows merged.
struct Outcomes {
  std::size_t class_count = 0;
  Buffer<std::int32_t> labels = {};

  std::size_t target_count = 0;
  Buffer<double> targets = {};    // voters x target_count
  Buffer<double> variances = {};  // of the rows merged into each voter; empty: all 0
};

// The voters near one query, nearest first, each with a positive mass. Voters that share their
// ranks form a group, and every group is whole.
struct Neighborhood {
  std::span<const std::uint32_t> voters;
  const double* masses = nullptr;      // null: all 1
  const std::uint8_t* tied = nullptr;  // tied[i]: in the group of voter i - 1; null where none is
  const double* distances = nullptr;   // null unless asked for

  double mass(std::size_t i) const { return masses ? masses[i] : 1.0; }

  // Calls function(begin, end, mass before the group, mass of the group) for each group.
  template <class Function>
  void for_each_group(Function function) const {
    double before = 0;
    for (std::size_t begin = 0, end = 0; begin < voters.size(); begin = end) {
      double group_mass = mass(end++);
      while (tied && end < voters.size() && tied[end]) group_mass += mass(end++);
      function(begin, end, before, group_mass);
      before += group_mass;
    }
  }
};

// A class wins in any order of the voters if the others have no more mass than `dissent`. A source
// may then write it to classes[query], and not call the consumer.
struct Landslide {
  std::size_t dissent = 0;
  std::span<std::int32_t> classes = {};  // empty: every neighbourhood is wanted
};

struct Request {
  // The neighbourhoods reach this many ranks, or hold every voter if the mass runs out first.
  std::size_t ranks = 1;
  bool distances = false;
  std::optional<std::span<const std::size_t>> only = {};  // these queries alone
  Landslide landslide = {};
};

// Each thread makes one consumer, and calls it with a query's number and neighbourhood.
using Consumer = std::function<void(std::size_t, const Neighborhood&)>;
using ConsumerFactory = std::function<Consumer()>;

// A batch of queries, as the vote, the mean and the tuning see it.
class NeighborhoodSource {
 public:
  NeighborhoodSource() = default;
  NeighborhoodSource(const NeighborhoodSource&) = delete;
  NeighborhoodSource& operator=(const NeighborhoodSource&) = delete;
  virtual ~NeighborhoodSource() = default;

  virtual std::size_t size() const = 0;
  virtual const Outcomes& outcomes() const = 0;
  virtual void visit(const Request& request, const ConsumerFactory& make_consumer) const = 0;
};

}  // namespace nearvote
