#pragma once

// A tree of float64 boxes around the points' images, with no frame and so no rounding. It is made
// when the first query needs the exact search.
//
// The children of node i are kDoubleLanes * i onwards in the level below; those of level 0 are
// leaves. A node is laid out [column][low, high][child].

#include "image.hpp"

NEARVOTE_KERNEL_BEGIN

using ExactBoxes = std::vector<Buffer<double>>;  // by level

inline ExactBoxes make_exact_boxes(const PointSet& set, Worker& worker) {
  const std::size_t columns = set.points.columns();
  const std::size_t node_size = 2 * columns * kDoubleLanes;
  ExactBoxes levels;
  Buffer<double> image(columns);
  std::vector<double> lows(columns);
  std::vector<double> highs(columns);
  const auto cover_leaf = [&](std::size_t leaf) {
    const std::size_t end = std::min((leaf + 1) * kLeafSize, set.placed_count);
    for (std::size_t point = leaf * kLeafSize; point < end; ++point) {
      read_image(set, set.points, point, image.data());
      for (std::size_t j = 0; j < columns; ++j) {
        lows[j] = std::min(lows[j], image[j]);
        highs[j] = std::max(highs[j], image[j]);
      }
    }
  };
  const auto cover_node = [&](std::size_t node) {
    const double* edges = &levels.back()[node * node_size];
    for (std::size_t j = 0; j < columns; ++j, edges += 2 * kDoubleLanes) {
      lows[j] = *std::min_element(edges, edges + kDoubleLanes);
      highs[j] = *std::max_element(edges + kDoubleLanes, edges + 2 * kDoubleLanes);
    }
  };
  std::size_t children = ceil_div(set.placed_count, kLeafSize);
  do {
    Buffer<double> level(ceil_div(children, kDoubleLanes) * node_size);
    for (std::size_t child = 0; child < round_up(children, kDoubleLanes); ++child) {
      if (child % kDoubleLanes == 0) worker.checkpoint();
      // A missing child repeats the last one.
      if (child < children) {
        std::ranges::fill(lows, HUGE_VAL);
        std::ranges::fill(highs, -HUGE_VAL);
        levels.empty() ? cover_leaf(child) : cover_node(child);
      }
      double* edges = &level[child / kDoubleLanes * node_size + child % kDoubleLanes];
      for (std::size_t j = 0; j < columns; ++j) {
        edges[2 * j * kDoubleLanes] = lows[j];
        edges[(2 * j + 1) * kDoubleLanes] = highs[j];
      }
    }
    levels.push_back(std::move(level));
    children = ceil_div(children, kDoubleLanes);
  } while (children > 1);
  return levels;
}

NEARVOTE_KERNEL_END
