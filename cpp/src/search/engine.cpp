#include "search/engine.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "support/dot_products.hpp"

namespace nearvote {
namespace {

// Up to here the tree wins on any data.
constexpr std::size_t kTreeColumns = 4;
constexpr std::size_t kProbeQueries = 48;

// A few of the points, spread evenly, as queries.
struct ProbeQueries {
  ProbeQueries(const PointSet& set, const Kernels& kernels, const Execution& execution) {
    const std::size_t count = std::min(kProbeQueries, set.placed_count);
    for (std::size_t i = 0; i < count; ++i) {
      points.push_back((2 * i + 1) * set.placed_count / (2 * count));
      tickets.push_back({i, points.back() / kLeafSize});
    }
    queries = {set.points, points, true};
    if (!set.axes) return;
    projected.resize(count * set.width());
    kernels.project(set, queries, 0, projected, execution);
    queries.projected = {projected.data(), count, set.width()};
  }

  std::vector<std::size_t> points;
  std::vector<Ticket> tickets;
  Buffer<float> projected;
  Queries queries;
};

// The effort per query of searching for some of the points themselves. With a `limit`, it stops
// once the mean is sure to exceed that many cycles.
Effort probe(const Engine& engine, const ProbeQueries& probes, std::size_t k, double limit,
             const Execution& execution) {
  const std::vector<Ticket>& tickets = probes.tickets;
  const Queries& queries = probes.queries;
  const Demand demand{.count = std::clamp<std::size_t>(k, 1, queries.matrix.rows())};
  const RankingSink ignore = [](std::size_t, const Ranking&) {};
  const std::size_t batch = limit > 0 ? 1 : engine.batch_size(tickets.size(), demand);
  const auto count = static_cast<double>(tickets.size());
  Effort mean;
  run_workers(1, execution, [&](Worker& worker) {
    const auto searcher = engine.make_searcher({&queries, demand, &ignore, &worker});
    for (std::size_t i = 0; i < tickets.size() && (limit == 0 || mean.cycles <= limit);
         i += batch) {
      searcher->search(std::span(tickets).subspan(i, std::min(batch, tickets.size() - i)));
      const Effort total = searcher->effort();
      mean = {total.cycles / count, total.points_read / count};
    }
  });
  return mean;
}

}  // namespace

const Kernels& kernels_for([[maybe_unused]] SimdLevel level) {
#ifdef NEARVOTE_X86_KERNELS
  if (level == SimdLevel::avx512) return avx512::kernels();
  if (level == SimdLevel::avx2) return avx2::kernels();
#endif
#ifdef NEARVOTE_ARM_KERNELS
  if (uses_dot_products()) return dotprod::kernels();
#endif
  return baseline::kernels();
}

ChosenEngine choose_engine(const PointSet& set, const IndexOptions& options, const Kernels& kernels,
                           const Execution& execution) {
  const auto build = [&](Algorithm algorithm) {
    return ChosenEngine{kernels.make_engine(set, algorithm, execution), algorithm};
  };
  if (options.algorithm != Algorithm::automatic) return build(options.algorithm);
  if (set.points.columns() <= kTreeColumns) return build(Algorithm::kd_tree);
  // The tree ranks by its keys, and a sketch gives only lower bounds.
  if (set.axes && set.axes->is_sketch) return build(Algorithm::brute);

  const ProbeQueries probes(set, kernels, execution);
  ChosenEngine scan = build(Algorithm::brute);
  const Effort scanning = probe(*scan.engine, probes, options.expected_k, 0, execution);
  // Where the blocks' boxes rule out this little, the leaves' boxes cannot make up for the tree's
  // higher price per point, and building it would only cost time and memory.
  constexpr double kReadOnAnyData = 4096;
  if (scanning.points_read > kReadOnAnyData + static_cast<double>(set.points.rows()) / 4) {
    return scan;
  }
  ChosenEngine tree = build(Algorithm::kd_tree);
  const Effort climbing =
      probe(*tree.engine, probes, options.expected_k, scanning.cycles, execution);
  return climbing.cycles <= scanning.cycles ? std::move(tree) : std::move(scan);
}

}  // namespace nearvote
