#include "nearvote/revised_index.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "revised/lookout.hpp"
#include "support/require.hpp"

namespace nearvote {

RevisedIndex::RevisedIndex(std::shared_ptr<const PointIndex> base,
                           std::span<const std::size_t> removed_rows,
                           std::shared_ptr<const PointIndex> added)
    : base_(std::move(base)), added_(std::move(added)) {
  require(base_ != nullptr, "There must be an index to revise.");
  require(std::ranges::adjacent_find(removed_rows, std::greater_equal()) == removed_rows.end() &&
              (removed_rows.empty() || removed_rows.back() < base_->row_count()),
          "The removed rows must be rows of the index, in ascending order.");
  require(removed_rows.size() < base_->row_count(), "At least one row of the index must remain.");
  const std::size_t kept_rows = base_->row_count() - removed_rows.size();
  const std::size_t rows = kept_rows + (added_ ? added_->row_count() : 0);
  require(rows <= kMaxRows, "At most 2,147,483,647 training rows are supported.");

  RowTable table;
  table.rows.reserve(rows + removed_rows.size());
  keep_rows_of_base(removed_rows, table);
  first_added_point_ = table.starts.empty() ? kept_rows : table.starts.size() - 1;
  if (added_ && added_->has_duplicates() && table.starts.empty()) {
    table.starts.resize(kept_rows + 1);
    std::iota(table.starts.begin(), table.starts.end(), 0U);
  }
  for (std::size_t point = 0; added_ && point < added_->point_count(); ++point) {
    for (const std::uint32_t row : added_->rows_of(point))
      table.rows.push_back(static_cast<std::uint32_t>(kept_rows + row));
    if (!table.starts.empty())
      table.starts.push_back(static_cast<std::uint32_t>(table.rows.size()));
  }
  assign_rows(std::move(table));

  const auto* dense = dynamic_cast<const Index*>(added_.get());
  const auto* dense_base = dynamic_cast<const Index*>(base_.get());
  if (!dense || !dense_base) return;
  require(dense->points().columns() == dense_base->points().columns(),
          "The added rows must be as wide as the others.");
  if (Lookout::can_watch(*dense)) lookout_ = std::make_shared<Lookout>(*dense);
}

void RevisedIndex::keep_rows_of_base(std::span<const std::size_t> removed_rows, RowTable& table) {
  const RowTable& old = base_->row_table();
  if (removed_rows.empty()) {
    table.rows.resize(old.rows.size());
    std::ranges::copy(old.rows, table.rows.begin());
    table.starts = old.starts;
    return;
  }
  Buffer<std::uint32_t> new_rows(base_->row_count());
  auto next_removed = removed_rows.begin();
  for (std::uint32_t row = 0, kept = 0; row < new_rows.size(); ++row) {
    const bool is_removed = next_removed != removed_rows.end() && *next_removed == row;
    next_removed += is_removed ? 1 : 0;
    new_rows[row] = is_removed ? kRemoved : kept++;
  }

  renumbered_.resize(base_->point_count());
  table.rows.resize(old.rows.size());
  table.starts.assign(old.starts.size(), 0);
  std::uint32_t points = 0;
  std::uint32_t rows = 0;
  for (std::size_t point = 0; point < renumbered_.size(); ++point) {
    const std::uint32_t start = rows;
    for (const std::uint32_t row : base_->rows_of(point)) {
      table.rows[rows] = new_rows[row];
      rows += new_rows[row] != kRemoved ? 1U : 0U;
    }
    renumbered_[point] = rows > start ? points++ : kRemoved;
    if (!table.starts.empty()) table.starts[points] = rows;
  }
  table.rows.resize(rows);
  if (!table.starts.empty()) table.starts.resize(points + 1);
  if (points == renumbered_.size()) renumbered_ = {};
}

std::size_t RevisedIndex::memory_bytes() const {
  return row_table_bytes() + bytes_of(renumbered_) + base_->memory_bytes() +
         (added_ ? added_->memory_bytes() : 0);
}

void RevisedIndex::rank_own(std::span<const std::size_t> /*points*/, const Demand& /*demand*/,
                            const RankingSinkFactory& /*make_sink*/,
                            const Execution& /*execution*/) const {
  throw std::invalid_argument("A revised index cannot search for its own points.");
}

}  // namespace nearvote
