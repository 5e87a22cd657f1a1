#pragma once

#include <memory>
#include <optional>
#include <span>

#include "nearvote/index.hpp"
#include "search/point_set.hpp"
#include "support/parallel.hpp"

namespace nearvote {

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

// The kernels are the steps that are compiled once per instruction set.
struct Kernels {
  void (*read_image)(const PointSet& set, const Matrix& rows, std::size_t row, double* image);
  Buffer<float> (*inverse_lengths)(const Matrix& rows, const Execution& execution);
  // Gives nothing unless axes would make searching these distinct rows faster.
  std::optional<Axes> (*find_axes)(const PointSet& set, const Matrix& rows,
                                   std::span<const std::uint32_t> distinct,
                                   const IndexOptions& options, const Execution& execution);
  // Fills `out` with the filters' coordinates of the rows from `first` on, and returns the greatest
  // length among them.
  float (*project)(const PointSet& set, const Queries& rows, std::size_t first,
                   std::span<float> out, const Execution& execution);
  std::unique_ptr<Engine> (*make_engine)(const PointSet& set, Algorithm algorithm,
                                         const Execution& execution);
};

namespace baseline {
const Kernels& kernels();
}
namespace dotprod {
const Kernels& kernels();
}
namespace avx2 {
const Kernels& kernels();
}
namespace avx512 {
const Kernels& kernels();
}

const Kernels& kernels_for(SimdLevel level);

struct ChosenEngine {
  std::unique_ptr<Engine> engine;
  Algorithm algorithm;
};

ChosenEngine choose_engine(const PointSet& set, const IndexOptions& options, const Kernels& kernels,
                           const Execution& execution);

}  // namespace nearvote
