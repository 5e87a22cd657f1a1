#include "search/engine.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace nearvote {
namespace {

// Up to here the tree wins on any data.
constexpr std::size_t kTreeColumns = 4;
constexpr std::size_t kProbeQueries = 48;

EngineFactory* factory_for([[maybe_unused]] SimdLevel level) {
#ifdef NEARVOTE_X86_KERNELS
  if (level == SimdLevel::avx512) return avx512::make_engine;
  if (level == SimdLevel::avx2) return avx2::make_engine;
#endif
  return baseline::make_engine;
}

// The effort per query of searching for some of the points themselves. With a `limit`, it stops
// once the mean is sure to exceed that many cycles.
Effort probe(const Engine& engine, const PointSet& set, std::size_t k, double limit,
             const Execution& execution) {
  const std::size_t points = set.points.rows();
  std::vector<Ticket> tickets(std::min(kProbeQueries, points));
  for (std::size_t i = 0; i < tickets.size(); ++i) {
    const std::size_t point = (2 * i + 1) * points / (2 * tickets.size());
    tickets[i] = {point, point / kLeafSize};
  }
  const Queries queries{.matrix = set.points, .own_points = true};
  const Demand demand{.count = std::clamp<std::size_t>(k, 1, points)};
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

ChosenEngine choose_engine(const PointSet& set, const IndexOptions& options, SimdLevel level,
                           const Execution& execution) {
  const auto build = [&](Algorithm algorithm) {
    return ChosenEngine{factory_for(level)(set, algorithm, execution), algorithm};
  };
  if (options.algorithm != Algorithm::automatic) return build(options.algorithm);
  if (set.points.columns() <= kTreeColumns) return build(Algorithm::kd_tree);

  ChosenEngine scan = build(Algorithm::brute);
  const Effort scanning = probe(*scan.engine, set, options.expected_k, 0, execution);
  // Where the blocks' boxes rule out this little, the leaves' boxes cannot make up for the tree's
  // higher price per point, and building it would only cost time and memory.
  constexpr double kReadOnAnyData = 4096;
  if (scanning.points_read > kReadOnAnyData + static_cast<double>(set.points.rows()) / 4) {
    return scan;
  }
  ChosenEngine tree = build(Algorithm::kd_tree);
  const Effort climbing = probe(*tree.engine, set, options.expected_k, scanning.cycles, execution);
  return climbing.cycles <= scanning.cycles ? std::move(tree) : std::move(scan);
}

}  // namespace nearvote
