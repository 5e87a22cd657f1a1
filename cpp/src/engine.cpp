#include "engine.hpp"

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

// The cost per query of searching for some of the points themselves. It is counted, not timed, so
// the choice is the same in every run. Stops early once the mean is sure to exceed `limit`.
double probe(const Engine& engine, const PointSet& set, std::size_t k, double limit,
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
  double cost = 0;
  run_workers(1, execution, [&](Worker& worker) {
    const auto searcher = engine.make_searcher({&queries, demand, &ignore, &worker});
    for (std::size_t i = 0; i < tickets.size() && (limit == 0 || cost <= limit); i += batch) {
      searcher->search(std::span(tickets).subspan(i, std::min(batch, tickets.size() - i)));
      cost = searcher->cost() / count;
    }
  });
  return cost;
}

}  // namespace

ChosenEngine choose_engine(const PointSet& set, const IndexOptions& options, SimdLevel level,
                           const Execution& execution) {
  const auto build = [&](Algorithm algorithm) {
    return ChosenEngine{factory_for(level)(set, algorithm, execution), algorithm};
  };
  if (options.algorithm != Algorithm::automatic) return build(options.algorithm);
  if (set.points.columns() <= kTreeColumns || set.outgrows_float32)
    return build(Algorithm::kd_tree);

  ChosenEngine scan = build(Algorithm::brute);
  const double scan_cost = probe(*scan.engine, set, options.expected_k, 0, execution);
  ChosenEngine tree = build(Algorithm::kd_tree);
  const double tree_cost = probe(*tree.engine, set, options.expected_k, scan_cost, execution);
  return tree_cost <= scan_cost ? std::move(tree) : std::move(scan);
}

}  // namespace nearvote
