#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <vector>

#include "nearvote/buffer.hpp"
#include "nearvote/task.hpp"

namespace nearvote {

// Outcomes are what each voter says. A voter is a training row, or several equal rows merged.
struct Outcomes {
  Task task;
  Buffer<std::int32_t> labels = {};
  Buffer<double> targets = {};    // voters x targets
  Buffer<double> variances = {};  // of the rows merged into each voter; empty: all 0
};

// A voter row is one of the training rows behind a voter.
struct VoterRow {
  std::uint32_t row;
  double mass;
  const double* targets;  // none for classes
};

// A neighbourhood lists the voters near one query, nearest first, each with a positive mass. Voters
// that share their ranks form a group, and every group is whole.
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

// A landslide is a vote that one class wins in any order of the voters, because the others have no
// more mass than `dissent`. A source may then declare the winner, and not call the consumer.
struct Landslide {
  std::size_t dissent = 0;
  // Takes a query's number and its winner, on any thread. Empty: every neighbourhood is wanted.
  std::function<void(std::size_t, std::int32_t)> declare = {};
};

// A request is what a consumer needs of each neighbourhood.
struct Request {
  // The neighbourhoods reach this many ranks, or hold every voter if the mass runs out first.
  std::size_t ranks = 1;
  bool distances = false;
  std::optional<std::span<const std::size_t>> only = {};  // these queries alone
  Landslide landslide = {};
  bool rows = false;  // the consumer will ask for the rows behind the voters
  // By query, or empty. The consumer ignores the voters beyond them, so they may be left out.
  std::span<const double> ceilings = {};
};

// Each thread makes one consumer, and calls it with a query's number and neighbourhood.
using Consumer = std::function<void(std::size_t, const Neighborhood&)>;
using ConsumerFactory = std::function<Consumer()>;

class SortedPiles;

// A neighbourhood source is a batch of queries, as the consumers see it.
class NeighborhoodSource {
 public:
  NeighborhoodSource() = default;
  NeighborhoodSource(const NeighborhoodSource&) = delete;
  NeighborhoodSource& operator=(const NeighborhoodSource&) = delete;
  virtual ~NeighborhoodSource() = default;

  virtual std::size_t size() const = 0;
  virtual const Outcomes& outcomes() const = 0;
  virtual void visit(const Request& request, const ConsumerFactory& make_consumer) const = 0;

  // Appends the rows behind a voter of this query's neighbourhood, heaviest first. It may stop
  // after `most` of them.
  virtual void append_rows(std::size_t /*query*/, std::uint32_t /*voter*/, std::size_t /*most*/,
                           std::vector<VoterRow>& /*out*/) const {
    throw std::invalid_argument("These neighbourhoods do not know their rows.");
  }
  // A faster way to the targets of most voters, or null.
  virtual const SortedPiles* sorted_piles() const { return nullptr; }
};

}  // namespace nearvote
