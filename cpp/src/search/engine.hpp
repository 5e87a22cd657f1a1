#pragma once

#include <memory>
#include <span>

#include "nearvote/index.hpp"
#include "search/frame.hpp"
#include "search/partition.hpp"
#include "support/parallel.hpp"

namespace nearvote {

// The distinct rows in leaf order, and all else that does not depend on the instruction set.
struct PointSet {
  Metric metric;
  Frame frame;
  Partition partition;
  Buffer<std::byte> storage = {};
  Matrix points = {};
  bool outgrows_float32 = false;
};

// One thread's part in a batch.
struct SearchJob {
  const Queries* queries;
  Demand demand;
  const RankingSink* sink;
  Worker* worker;
};

// What searching has taken. It is counted, not timed, so it is the same in every run.
struct Effort {
  double cycles = 0;  // a rough price
  double points_read = 0;
};

// Holds one thread's scratch memory.
class Searcher {
 public:
  Searcher() = default;
  Searcher(const Searcher&) = delete;
  Searcher& operator=(const Searcher&) = delete;
  virtual ~Searcher() = default;

  virtual void search(std::span<const Ticket> tickets) = 0;
  virtual Effort effort() const = 0;
};

// One algorithm, compiled for one instruction set.
class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  virtual std::unique_ptr<Searcher> make_searcher(const SearchJob& job) const = 0;
  // How many tickets to give a searcher at a time, when each thread has `share` to do.
  virtual std::size_t batch_size(std::size_t share, const Demand& demand) const = 0;
  virtual std::size_t memory_bytes() const = 0;
};

using EngineFactory = std::unique_ptr<Engine>(const PointSet&, Algorithm, const Execution&);

namespace baseline {
EngineFactory make_engine;
}
namespace avx2 {
EngineFactory make_engine;
}
namespace avx512 {
EngineFactory make_engine;
}

struct ChosenEngine {
  std::unique_ptr<Engine> engine;
  Algorithm algorithm;
};

ChosenEngine choose_engine(const PointSet& set, const IndexOptions& options, SimdLevel level,
                           const Execution& execution);

}  // namespace nearvote
