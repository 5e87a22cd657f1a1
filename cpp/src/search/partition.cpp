#include "search/partition.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <type_traits>

#include "support/parallel.hpp"

namespace nearvote {
namespace {

// A coordinate in the high half and its row in the low half: one integer comparison orders two
// items, and no two are equal, so repeated values cannot unbalance a split.
using Item = std::uint64_t;

Item make_item(float coordinate, std::uint32_t row) {
  const auto bits = std::bit_cast<std::int32_t>(coordinate);
  const auto ordered = static_cast<std::uint32_t>(bits ^ (bits >> 31 | INT32_MIN));
  return Item{ordered} << 32 | row;
}

// A float that orders values as they are ordered. For a double it counts the doubles between the
// value and `origin`, so that it keeps their small differences on any offset and at any scale.
template <class T>
float coordinate_of(T value, T origin) {
  if constexpr (std::is_same_v<T, double>) {
    const auto half_rank = [](double number) {
      const auto bits = std::bit_cast<std::int64_t>(number);
      return (bits ^ (bits >> 63 & INT64_MAX)) >> 1;
    };
    return static_cast<float>(half_rank(value) - half_rank(origin));
  } else {
    return value;
  }
}

template <class T>
T median_of_three(T a, T b, T c) {
  return std::max(std::min(a, b), std::min(std::max(a, b), c));
}

std::uint32_t row_of(Item item) { return static_cast<std::uint32_t>(item); }

// Moves the items below `pivot` to the front without a branch, and counts them.
std::size_t partition_below(std::span<Item> items, Item pivot) {
  std::size_t below = 0;
  for (Item& place : items) {
    const Item item = place;
    place = items[below];
    items[below] = item;
    below += item < pivot ? 1 : 0;
  }
  return below;
}

// Never the least item, so that both sides of a partition are non-empty.
Item choose_pivot(std::span<const Item> items, std::size_t rank) {
  const std::size_t size = items.size();
  constexpr std::size_t kSample = 63;
  if (size < 16 * kSample) return median_of_three(items[0], items[size / 2], items[size - 1]);
  std::array<Item, kSample> sample{};
  for (std::size_t i = 0; i < kSample; ++i) sample[i] = items[i * size / kSample];
  // Aim a little towards the middle, so that the wanted rank falls in the smaller part.
  const std::size_t aim = rank * kSample / size;
  const std::size_t place = 2 * rank < size ? aim + 2 : aim - 2;
  std::nth_element(sample.data(), sample.data() + place, sample.data() + kSample);
  return sample[place];
}

// std::nth_element, but three times as fast on these items.
void select(std::span<Item> items, std::size_t rank, Worker& worker) {
  constexpr std::size_t kLongPass = std::size_t{1} << 16;
  for (int rounds_left = 64; items.size() > 3 && rounds_left > 0; --rounds_left) {
    if (items.size() > kLongPass) worker.checkpoint();
    const std::size_t below = partition_below(items, choose_pivot(items, rank));
    if (rank < below) {
      items = items.first(below);
    } else {
      items = items.subspan(below);
      rank -= below;
    }
  }
  std::nth_element(items.data(), items.data() + rank, items.data() + items.size());
}

template <class T>
class Splitter {
 public:
  Splitter(const T* values, std::span<const double> stretches, std::span<Item> items,
           std::span<Partition::Split> splits, Worker& worker)
      : values_(values),
        stretches_(stretches),
        items_(items),
        splits_(splits),
        worker_(&worker),
        means_(stretches.size()),
        spreads_(stretches.size()) {}

  // Splits `node`, and its descendants down to `levels` levels in all.
  void split_down(std::size_t node, int levels) {
    const std::size_t level_start = std::bit_floor(node);
    const std::size_t capacity = splits_.size() / level_start * kLeafSize;
    const std::size_t begin = (node - level_start) * capacity;
    if (levels == 0 || begin >= items_.size()) return;
    const auto items = items_.subspan(begin, std::min(capacity, items_.size() - begin));
    if (items.size() > capacity / 2) splits_[node] = split(items, capacity / 2);
    split_down(2 * node, levels - 1);
    split_down(2 * node + 1, levels - 1);
  }

 private:
  const T* row(Item item) const { return values_ + row_of(item) * means_.size(); }

  // The column with the largest mean absolute deviation in a sample. Values are taken relative to
  // one row, or the rounding of its mean would make a constant column of large values look wide.
  std::size_t widest_column(std::span<const Item> items) {
    const std::size_t sample = std::clamp<std::size_t>(items.size() / 8, 16, 128);
    const std::size_t step = items.size() / sample;
    const std::size_t columns = means_.size();
    const T* origin = row(items[0]);
    const auto offset = [&](const T* values, std::size_t j) {
      return static_cast<double>(values[j]) - static_cast<double>(origin[j]);
    };
    std::ranges::fill(means_, 0.0);
    std::ranges::fill(spreads_, 0.0);
    for (std::size_t i = 0; i < sample; ++i) {
      const T* values = row(items[i * step]);
      for (std::size_t j = 0; j < columns; ++j) means_[j] += offset(values, j);
    }
    for (double& mean : means_) mean /= static_cast<double>(sample);
    for (std::size_t i = 0; i < sample; ++i) {
      const T* values = row(items[i * step]);
      for (std::size_t j = 0; j < columns; ++j)
        spreads_[j] += std::abs(offset(values, j) - means_[j]);
    }
    for (std::size_t j = 0; j < columns; ++j) spreads_[j] *= stretches_[j];
    return static_cast<std::size_t>(std::ranges::max_element(spreads_) - spreads_.begin());
  }

  Partition::Split split(std::span<Item> items, std::size_t left_size) {
    constexpr std::size_t kCheckpointRows = std::size_t{1} << 20;
    const std::size_t column = widest_column(items);
    constexpr std::size_t kPrefetchAhead = 24;
    const auto value = [&](std::size_t i) { return row(items[i]) + column; };
    const std::size_t last = items.size() - 1;
    const T origin = median_of_three(*value(last / 4), *value(last / 2), *value(last - last / 4));
    for (std::size_t begin = 0; begin <= last; begin += kCheckpointRows) {
      if (begin > 0) worker_->checkpoint();
      for (std::size_t i = begin, end = std::min(begin + kCheckpointRows, last + 1); i < end; ++i) {
        __builtin_prefetch(value(std::min(i + kPrefetchAhead, last)));
        items[i] = make_item(coordinate_of(*value(i), origin), row_of(items[i]));
      }
    }
    select(items, left_size, *worker_);
    return {static_cast<double>(*value(left_size)), column};
  }

  const T* values_;
  std::span<const double> stretches_;
  std::span<Item> items_;
  std::span<Partition::Split> splits_;
  Worker* worker_;
  std::vector<double> means_;
  std::vector<double> spreads_;
};

// A counting sort, with no more buckets than tickets so that a small batch stays cheap.
Buffer<Ticket> group_by_home(std::span<const std::uint32_t> homes, std::size_t first, int depth) {
  const int shift = std::max(0, depth - static_cast<int>(std::bit_width(homes.size())) + 1);
  std::vector<std::uint32_t> starts((std::size_t{1} << (depth - shift)) + 1, 0);
  for (const std::uint32_t home : homes) ++starts[(home >> shift) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Buffer<Ticket> tickets(homes.size());
  for (std::size_t i = 0; i < homes.size(); ++i) {
    tickets[starts[homes[i] >> shift]++] = {first + i, homes[i]};
  }
  return tickets;
}

}  // namespace

Partition::Partition(const Matrix& rows, std::span<const double> stretches,
                     std::span<std::uint32_t> order, const Execution& execution)
    : depth_(static_cast<int>(std::bit_width(ceil_div(order.size(), kLeafSize) - 1))),
      splits_(std::size_t{1} << depth_, {std::numeric_limits<double>::infinity(), 0}) {
  // The top levels go one at a time; below them a task is a whole subtree that fits in the cache.
  constexpr int kSubtreeLevels = 7;
  constexpr std::size_t kValuesWorthThreads = 20'000;
  const bool is_small = order.size() * rows.columns() < kValuesWorthThreads;
  const Execution team{is_small ? 1 : execution.threads, execution.monitor};
  const int top_levels = std::max(depth_ - kSubtreeLevels, 0);
  Buffer<Item> items(order.begin(), order.end());
  rows.visit_any([&](const auto* values) {
    for (int level = 0; level <= top_levels; ++level) {
      const std::size_t nodes = std::size_t{1} << level;
      run_workers(nodes, team, [&](Worker& worker) {
        Splitter splitter(values, stretches, items, splits_, worker);
        while (const auto task = worker.next_task()) {
          splitter.split_down(nodes + *task, level < top_levels ? 1 : depth_ - top_levels);
        }
      });
    }
  });
  std::ranges::transform(items, order.begin(), row_of);
}

Buffer<Ticket> Partition::route(const Queries& queries, std::size_t first, std::size_t count,
                                const Execution& execution) const {
  // Several queries descend in step, so that their cache misses overlap.
  constexpr std::size_t kInStep = 8;
  Buffer<std::uint32_t> homes(count);
  const bool is_projected = queries.projected.rows() > 0;
  const Matrix& matrix = is_projected ? queries.projected : queries.matrix;
  const auto row_of_query = [&](std::size_t i) {
    return is_projected ? i : queries.row(first + i);
  };
  matrix.visit_any([&]<class T>(const T* /*values*/) {
    const auto steps = static_cast<std::size_t>(depth_);
    parallel_ranges(count, steps, execution, [&](std::size_t begin, std::size_t end) {
      for (; begin < end; begin += kInStep) {
        std::array<const T*, kInStep> rows{};
        std::array<std::size_t, kInStep> nodes{};
        for (std::size_t i = 0; i < kInStep; ++i) {
          rows[i] = matrix.row<T>(row_of_query(std::min(begin + i, end - 1)));
          nodes[i] = 1;
        }
        for (std::size_t step = 0; step < steps; ++step) {
          for (std::size_t i = 0; i < kInStep; ++i) {
            const Split& split = splits_[nodes[i]];
            nodes[i] = 2 * nodes[i] + (rows[i][split.column] >= split.value ? 1 : 0);
          }
        }
        for (std::size_t i = 0; i < std::min(kInStep, end - begin); ++i) {
          homes[begin + i] = static_cast<std::uint32_t>(nodes[i] - splits_.size());
        }
      }
    });
  });
  return group_by_home(homes, first, depth_);
}

}  // namespace nearvote
