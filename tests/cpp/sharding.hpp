#pragma once

// A search of rows in several shards, made of the same steps as one on a cluster.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "nearvote/box_tree.hpp"
#include "nearvote/electorate.hpp"
#include "nearvote/shortlists.hpp"
#include "samples.hpp"

namespace nearvote::test {

// The entries of `values` for some rows, where each has `width` of them. Empty stays empty.
template <class T, class Rows>
std::vector<T> of_rows(std::span<const T> values, const Rows& rows, std::size_t width = 1) {
  std::vector<T> taken;
  if (values.empty()) return taken;
  for (const std::size_t row : rows) {
    for (const T value : values.subspan(row * width, width)) taken.push_back(value);
  }
  return taken;
}

template <class Rows>
Table of_rows(const Table& table, const Rows& rows) {
  const std::size_t columns = table.row(0).size();
  return {of_rows(std::span(table.row(0).data(), table.rows() * columns), rows, columns), columns};
}

// Equal runs of the rows that have any mass, by their first column. So a cut may part a pile.
inline std::vector<std::vector<std::size_t>> cut_into_shards(const Table& rows,
                                                             std::span<const double> masses,
                                                             std::size_t count) {
  std::vector<std::size_t> order(rows.rows());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::size_t row) { return !masses.empty() && masses[row] == 0; });
  std::ranges::stable_sort(order, {}, [&](std::size_t row) { return rows.row(row)[0]; });
  std::vector<std::vector<std::size_t>> shards(std::min(count, order.size()));
  for (std::size_t i = 0; i < order.size(); ++i) {
    shards[i * shards.size() / order.size()].push_back(order[i]);
  }
  return shards;
}

inline BoxTree box_tree_of(const Table& rows, std::span<const std::vector<std::size_t>> shards,
                           const Metric& metric) {
  const std::size_t columns = rows.row(0).size();
  std::vector<double> corners;
  for (const std::vector<std::size_t>& shard : shards) {
    const std::size_t least = corners.size();
    corners.resize(least + columns, HUGE_VAL);
    corners.resize(least + 2 * columns, -HUGE_VAL);
    for (const std::size_t row : shard) {
      for (std::size_t j = 0; j < columns; ++j) {
        corners[least + j] = std::min(corners[least + j], rows.row(row)[j]);
        corners[least + columns + j] = std::max(corners[least + columns + j], rows.row(row)[j]);
      }
    }
  }
  return {corners, columns, metric};
}

// Each query asks its nearest shard, and then those that lie within the limit which that one set.
inline Shortlists search_in_shards(const Table& rows, const RowFacts& facts,
                                   const IndexOptions& options, std::size_t shard_count,
                                   const Table& queries, std::size_t ranks) {
  const auto shards = cut_into_shards(rows, facts.masses, shard_count);
  const BoxTree tree = box_tree_of(rows, shards, options.metric);
  const std::span points(queries.row(0).data(), queries.rows() * queries.row(0).size());
  std::vector<double> limits(queries.rows(), HUGE_VAL);
  std::vector<Shortlists> found;
  const auto ask = [&](std::size_t first, std::size_t count) {
    const auto visitors = tree.queries_by_box(points, limits, first, count);
    for (std::size_t shard = 0; shard < shards.size(); ++shard) {
      if (visitors[shard].empty()) continue;
      const std::vector<std::size_t>& own = shards[shard];
      const auto labels = of_rows(facts.labels, own);
      const auto targets = of_rows(facts.targets, own, facts.target_count);
      const auto masses = of_rows(facts.masses, own);
      const auto priorities = of_rows(facts.priorities, own);
      const Index index(of_rows(rows, own).matrix(), options, {1});
      const Electorate voters(
          index, {facts.class_count, labels, facts.target_count, targets, masses, priorities});
      const Table asking = of_rows(queries, visitors[shard]);
      const auto own_limits = of_rows<double>(limits, visitors[shard]);
      found.push_back(make_shortlists(QueryBatch(voters, asking.matrix(), {1}),
                                      {ranks, visitors[shard], own_limits, priorities}));
    }
    std::vector<const Shortlists*> parts(found.size());
    std::ranges::transform(found, parts.begin(), [](const Shortlists& each) { return &each; });
    return merge_shortlists(parts, queries.rows(), ranks);
  };
  ask(0, 1).reaches(static_cast<double>(ranks), limits);
  return ask(1, shards.size());
}

}  // namespace nearvote::test
