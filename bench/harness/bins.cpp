#include "bins.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "nearvote/bin_index.hpp"

namespace nearvote::bench {
namespace {

constexpr std::size_t kSampleRowsPerBin = 24;

test::Table gathered(const test::Table& table, std::span<const std::int32_t> places) {
  std::vector<double> values;
  for (const std::int32_t place : places) {
    const auto row = table.row(static_cast<std::size_t>(place));
    values.insert(values.end(), row.begin(), row.end());
  }
  return {std::move(values), table.matrix().columns(), true};
}

test::Table cut_centres(const test::Table& rows, std::size_t count, const Execution& execution) {
  std::vector<std::int32_t> first(std::min(rows.rows(), count * kSampleRowsPerBin));
  std::iota(first.begin(), first.end(), 0);
  const test::Table sample = gathered(rows, first);
  const std::vector<double> masses(first.size(), 1.0);
  const std::vector<float> centres = cut_bins(sample.matrix(), masses, count, execution);
  return {{centres.begin(), centres.end()}, rows.matrix().columns(), true};
}

std::vector<std::int32_t> bins_of(const test::Table& rows, const test::Table& centres,
                                  const Execution& execution) {
  std::vector<std::int32_t> one_row_each(centres.rows());
  std::iota(one_row_each.begin(), one_row_each.end(), 0);
  std::vector<std::int32_t> bins(rows.rows());
  BinIndex(centres.matrix(), one_row_each).find_bins(rows.matrix(), bins, execution);
  return bins;
}

}  // namespace

VoteTiming time_binned_vote(const Problem& problem, std::size_t count, std::size_t k,
                            const Execution& execution) {
  const test::Table all_centres = cut_centres(problem.rows, count, execution);
  // An index takes no empty bin.
  std::vector<std::int32_t> used = bins_of(problem.rows, all_centres, execution);
  std::ranges::sort(used);
  used.erase(std::unique(used.begin(), used.end()), used.end());
  const test::Table centres = gathered(all_centres, used);

  const std::vector<std::int32_t> bins = bins_of(problem.rows, centres, execution);
  const Problem at_centres(problem.labels, gathered(centres, bins), problem.queries);
  return time_vote(at_centres, BinIndex(centres.matrix(), bins), k, execution);
}

}  // namespace nearvote::bench
