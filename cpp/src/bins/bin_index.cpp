#include "nearvote/bin_index.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "bins/bin_scan.hpp"
#include "search/for_level.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

// With fewer queries than this, a task costs more to hand to a thread than to run.
constexpr std::size_t kFewestQueriesPerTask = 128;

RowTable rows_by_bin(std::span<const std::int32_t> bin_of_row, std::size_t bins) {
  RowTable table{Buffer<std::uint32_t>(bin_of_row.size()), Buffer<std::uint32_t>(bins + 1, 0)};
  for (const std::int32_t bin : bin_of_row) {
    require(bin >= 0 && std::cmp_less(bin, bins), "A row is in none of the bins.");
    ++table.starts[static_cast<std::size_t>(bin) + 1];
  }
  require(std::ranges::count(table.starts, 0U) == 1, "Each bin must have a row.");
  std::partial_sum(table.starts.begin(), table.starts.end(), table.starts.begin());
  Buffer<std::uint32_t> next = table.starts;
  for (std::uint32_t row = 0; row < bin_of_row.size(); ++row) {
    table.rows[next[static_cast<std::size_t>(bin_of_row[row])]++] = row;
  }
  if (bins == bin_of_row.size()) table.starts.clear();
  return table;
}

}  // namespace

BinIndex::BinIndex(const Matrix& centres, std::span<const std::int32_t> bin_of_row)
    : axes_(centres.columns()) {
  const std::size_t bins = centres.rows();
  require(centres.is_float() && bins > 0 && bins <= kMaxBins && axes_ > 0 && axes_ <= kMaxBinAxes,
          "The bins' centres must be float32, in a table of at most 65,536 x 128.");
  require(bin_of_row.size() <= kMaxRows, "There are too many rows.");
  require_finite(centres, {});
  for (std::size_t bin = 1; bin < bins; ++bin) {
    require(*centres.row<float>(bin - 1) <= *centres.row<float>(bin),
            "The bins must ascend along the first axis.");
  }
  centres_.assign(ceil_div(bins, kBinGroup) * kBinGroup * axes_,
                  std::numeric_limits<float>::infinity());
  std::copy_n(centres.row<float>(0), bins * axes_, centres_.begin());
  assign_rows(rows_by_bin(bin_of_row, bins));
}

std::size_t BinIndex::memory_bytes() const { return row_table_bytes() + bytes_of(centres_); }

void BinIndex::find_bins(const Matrix& rows, std::span<std::int32_t> bins,
                         const Execution& execution) const {
  require(bins.size() == rows.rows(), "The output must hold one bin per row.");
  RankingSink sink = [&](std::size_t row, const Ranking& ranking) {
    bins[row] = static_cast<std::int32_t>(ranking.points[0]);
  };
  search(rows, {}, {.count = 1}, [&] { return sink; }, execution);
}

void BinIndex::rank(const QueryRows& queries, const Subset& subset, const Demand& demand,
                    const RankingSinkFactory& make_sink, const Execution& execution) const {
  const auto& rows = queries_as<Matrix>(queries, axes_);
  require(rows.is_float() && !demand.has_radius(), "Bins take float32 queries, and no radius.");
  // A finite query puts the centres at infinity after all the others.
  require_finite(rows, execution);
  const std::size_t count = subset ? subset->size() : rows.rows();
  const std::size_t per_task = count <= kFewestQueriesPerTask
                                   ? kFewestQueriesPerTask
                                   : std::clamp(ceil_div(count, thread_count(execution)),
                                                kFewestQueriesPerTask, kQueriesPerBinTask);
  const BinSearch search{centres_, point_count(), rows, subset, count, per_task, demand};
  BinScan* const scan = NEARVOTE_FOR_LEVEL(simd_level_, scan_bins);
  run_workers(ceil_div(count, per_task), execution,
              [&](Worker& worker) { scan(search, make_sink(), worker); });
}

void BinIndex::rank_own(std::span<const std::size_t> /*points*/, const Demand& /*demand*/,
                        const RankingSinkFactory& /*make_sink*/,
                        const Execution& /*execution*/) const {
  throw std::invalid_argument("A binned row asks from its own coordinates, which must be given.");
}

}  // namespace nearvote
