#include "nearvote/radius_table.hpp"

#include <algorithm>
#include <mutex>
#include <numeric>

#include "support/parallel.hpp"
#include "support/require.hpp"

namespace nearvote {

// A writer is a sink that turns each ranking of points into a query's entries. It leaves their
// number where the next query's start will be.
class RadiusTable::Writer {
 public:
  Writer(RadiusTable& table, const PointIndex& index, bool skips_own_row)
      : table_(&table),
        index_(&index),
        pages_(&table.thread_pages_.emplace_back()),
        skips_own_row_(skips_own_row) {}

  void operator()(std::size_t query, const Ranking& ranking) {
    std::size_t most = ranking.points.size();
    if (most == 0) return;
    if (index_->has_duplicates()) {
      for (const std::uint32_t point : ranking.points) most += index_->rows_of(point).size() - 1;
    }
    Page& page = page_with_room(most);
    std::uint32_t* rows = page.rows.data() + page.used;
    double* distances = ranking.distances ? page.distances.data() + page.used : nullptr;
    const std::size_t own_row = skips_own_row_ ? query : SIZE_MAX;
    std::size_t size = 0;
    for (std::size_t begin = 0, end = 0; begin < ranking.points.size(); begin = end) {
      end = ranking.end_of_tie(begin);
      const std::size_t tie_start = size;
      for (std::size_t i = begin; i < end; ++i) {
        for (const std::uint32_t row : index_->rows_of(ranking.points[i])) {
          if (row == own_row) continue;
          if (distances) distances[size] = ranking.distances[i];
          rows[size++] = row;
        }
      }
      if (end - begin > 1) std::sort(rows + tie_start, rows + size);
    }
    page.used += size;
    table_->entries_[query] = {rows, distances};
    table_->starts_[query + 1] = size;
  }

 private:
  Page& page_with_room(std::size_t entries) {
    constexpr std::size_t kLargestSharedPage = std::size_t{1} << 20;
    if (!pages_->empty() && pages_->back().used + entries <= pages_->back().rows.size())
      return pages_->back();
    const std::size_t doubled = pages_->empty() ? 0 : 2 * pages_->back().rows.size();
    const std::size_t size = std::max(entries, std::min(doubled, kLargestSharedPage));
    return pages_->emplace_back(
        Page{Buffer<std::uint32_t>(size), Buffer<double>(table_->with_distances_ ? size : 0)});
  }

  RadiusTable* table_;
  const PointIndex* index_;
  std::list<Page>* pages_;
  bool skips_own_row_;
};

RadiusTable::RadiusTable(const PointIndex& index, const QueryRows* queries,
                         std::span<const double> radii, bool with_distances,
                         const Execution& execution)
    : with_distances_(with_distances),
      starts_((queries ? row_count_of(*queries) : index.row_count()) + 1, 0),
      entries_(starts_.size() - 1) {
  require(!radii.empty() || entries_.empty(), "There must be one radius, or one per query.");
  std::mutex mutex;
  const auto make_sink = [&]() -> RankingSink {
    const std::scoped_lock lock(mutex);
    return Writer(*this, index, queries == nullptr);
  };
  const Demand demand{.distances = with_distances, .radii = radii};
  if (queries) {
    index.search(*queries, {}, demand, make_sink, execution);
  } else {
    index.search_own(index.point_of_each_row(), demand, make_sink, execution);
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

void RadiusTable::write(std::span<std::int64_t> rows, std::span<double> distances,
                        const Execution& execution) const {
  require(rows.size() == starts_.back() && distances.size() == (with_distances_ ? rows.size() : 0),
          "The output must have room for every entry.");
  const std::size_t queries = entries_.size();
  parallel_ranges(
      queries, rows.size() / (queries + 1), execution, [&](std::size_t begin, std::size_t end) {
        for (std::size_t query = begin; query < end; ++query) {
          const std::size_t size = starts_[query + 1] - starts_[query];
          std::copy_n(entries_[query].rows, size, rows.data() + starts_[query]);
          if (with_distances_)
            std::copy_n(entries_[query].distances, size, distances.data() + starts_[query]);
        }
      });
}

}  // namespace nearvote
