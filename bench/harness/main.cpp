#include <exception>
#include <iostream>

#include "bins.hpp"
#include "networks.hpp"
#include "options.hpp"
#include "report.hpp"
#include "stages.hpp"

namespace nearvote::bench {
namespace {

// Returns whether every answer was right.
bool run_on(const Problem& problem, const Options& options, Report& report) {
  bool is_right = true;
  const Matrix rows = problem.rows.matrix();
  for (const std::size_t k : options.ks) {
    for (const Algorithm algorithm : options.algorithms) {
      for (const SimdLevel level : options.levels) {
        for (const std::size_t threads : options.threads) {
          const Timings timings = run_stages(
              problem, {.algorithm = algorithm, .expected_k = k, .simd = level}, threads);
          report.add({{"n", rows.rows()},
                      {"d", rows.columns()},
                      {"k", k},
                      {"threads", threads},
                      {"simd", name_of(level)},
                      {"algorithm", name_of(timings.algorithm)},
                      {"build_ms", 1e3 * timings.build},
                      {"heap_ns", 1e9 * timings.heap},
                      {"bisection_ns", 1e9 * timings.bisection},
                      {"search_us", 1e6 * timings.search},
                      {"vote_us", 1e6 * timings.vote},
                      {"right", timings.is_right}});
          is_right &= timings.is_right;
        }
      }
    }
  }
  return is_right;
}

bool run_learned_on(const Problem& problem, const Options& options, Report& report) {
  bool is_right = true;
  for (const SimdLevel level : options.levels) {
    for (const std::size_t threads : options.threads) {
      const NetworkRun network = run_networks(problem, level, threads);
      for (const std::size_t bins : options.bins) {
        for (const std::size_t k : options.ks) {
          const VoteTiming vote = time_binned_vote(network.embedded, bins, k, {threads});
          report.add({{"n", problem.rows.rows()},
                      {"d", problem.rows.matrix().columns()},
                      {"bins", bins},
                      {"k", k},
                      {"threads", threads},
                      {"simd", name_of(level)},
                      {"embed_us", 1e6 * network.embedding},
                      {"step_us", 1e6 * network.step},
                      {"vote_us", 1e6 * vote.seconds},
                      {"right", network.is_right && vote.is_right}});
          is_right &= network.is_right && vote.is_right;
        }
      }
    }
  }
  return is_right;
}

int run(const Options& options) {
  if (options.help) {
    std::cout << kUsage;
    return 0;
  }
  Report report(std::cout, options.json);
  bool is_right = true;
  for (const std::size_t rows : options.rows) {
    for (const std::size_t columns : options.columns) {
      const Problem problem(rows, columns, options.queries);
      is_right &= (options.learned ? run_learned_on : run_on)(problem, options, report);
    }
  }
  report.finish();
  return is_right ? 0 : 1;
}

}  // namespace
}  // namespace nearvote::bench

int main(int count, char** arguments) {
  try {
    namespace bench = nearvote::bench;
    return bench::run(bench::parse_options({arguments + 1, arguments + count}));
  } catch (const std::exception& error) {
    std::cerr << "nearvote_bench: " << error.what() << " (see --help)\n";
    return 2;
  }
}
