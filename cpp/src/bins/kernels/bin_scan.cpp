#include "bins/bin_scan.hpp"

#include "nearest_keys.hpp"
#include "search/kernels/pairwise_sum.hpp"

NEARVOTE_KERNEL_BEGIN

namespace {

// The terms of the one float64 formula that orders neighbours.
struct SquaredGaps {
  const float* centre;
  const float* query;

  NEARVOTE_INLINE double one(std::size_t axis) const {
    const double gap = static_cast<double>(centre[axis]) - query[axis];
    return gap * gap;
  }
  NEARVOTE_INLINE Doubles several(std::size_t axis) const {
    const Doubles gap = load_doubles(centre + axis) - load_doubles(query + axis);
    return gap * gap;
  }
};

// A pending query has no ranking yet. Its home is the group beside it along the first axis.
struct Pending {
  std::size_t number;
  std::size_t home;
};

// A bin scanner turns the nearest keys of queries into rankings, in one thread's scratch memory.
class BinScanner {
 public:
  BinScanner(const BinSearch& search, const RankingSink& sink)
      : search_(search),
        sink_(sink),
        axes_(search.queries.columns()),
        nearest_(search),
        tile_(axes_ * kLanes) {}

  // A query whose list of keys proves too short waits for a round with one twice as long.
  void run(std::size_t first, std::size_t end, Worker& worker) {
    order_by_home(first, end);
    length_ = std::max(kBinGroup, std::bit_ceil(search_.demand.count + 1));
    for (; !pending_.empty(); length_ *= 2) {
      worker.checkpoint();
      bins_.resize(length_);
      distances_.resize(length_);
      std::size_t waiting = 0;
      for (std::size_t start = 0; start < pending_.size(); start += kLanes) {
        const std::size_t lanes = std::min(kLanes, pending_.size() - start);
        find_keys(start, lanes);
        for (std::size_t lane = 0; lane < lanes; ++lane) {
          const Pending query = pending_[start + lane];
          if (!rank(lane, query.number)) pending_[waiting++] = query;
        }
      }
      pending_.resize(waiting);
    }
  }

 private:
  const float* row_of(std::size_t query) const {
    return search_.queries.row<float>(search_.subset ? (*search_.subset)[query] : query);
  }

  // A counting sort, so that the queries of one vector need nearly the same groups.
  void order_by_home(std::size_t first, std::size_t end) {
    homes_.resize(end - first);
    starts_.assign(nearest_.group_count() + 1, 0);
    for (std::size_t query = first; query < end; ++query) {
      const float place = *row_of(query);
      std::size_t home = 0;
      for (std::size_t count = nearest_.group_count(); count > 1; count -= count / 2) {
        home += nearest_.group_start(home + count / 2) <= place ? count / 2 : 0;
      }
      homes_[query - first] = home;
      ++starts_[home + 1];
    }
    for (std::size_t group = 1; group < starts_.size(); ++group)
      starts_[group] += starts_[group - 1];
    pending_.resize(end - first);
    for (std::size_t i = 0; i < homes_.size(); ++i) {
      pending_[starts_[homes_[i]]++] = {first + i, homes_[i]};
    }
  }

  void find_keys(std::size_t start, std::size_t lanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      const float* row = row_of(pending_[start + std::min(lane, lanes - 1)].number);
      for (std::size_t axis = 0; axis < axes_; ++axis) tile_[axis * kLanes + lane] = row[axis];
    }
    nearest_.find(tile_.data(), pending_[start + lanes / 2].home, length_);
  }

  // Lists bins until the demand is met and the next key is clearly farther. Returns false if the
  // keys run out first.
  bool rank(std::size_t lane, std::size_t query) {
    const Demand& demand = search_.demand;
    const double* masses = demand.masses.empty() ? nullptr : demand.masses.data();
    std::uint32_t* const bins = bins_.data();
    double lacking = masses ? demand.mass : static_cast<double>(demand.count);
    bool is_in_order = true;
    std::size_t size = 0;
    for (std::int32_t key = nearest_.key(lane, 0);;) {
      const std::uint32_t bin = bins[size++] = nearest_.bin_of(key);
      if (size == search_.bin_count) break;
      if (size == length_) return false;
      lacking -= masses ? masses[bin] : 1;
      const std::int32_t next = nearest_.key(lane, size);
      const bool is_clear = nearest_.are_apart(key, next);
      if (lacking <= 0 && is_clear) break;
      is_in_order &= is_clear;
      key = next;
    }
    if (!is_in_order || demand.distances) measure(row_of(query), size);
    const std::uint8_t* tied = is_in_order ? nullptr : order_exactly(size);
    sink_(query, {{bins, size}, tied, demand.distances ? distances_.data() : nullptr});
    return true;
  }

  void measure(const float* query, std::size_t size) {
    for (std::size_t i = 0; i < size; ++i) {
      const SquaredGaps gaps{&search_.centres[bins_[i] * axes_], query};
      distances_[i] = std::sqrt(pairwise_sum(gaps, axes_));
    }
  }

  // Orders the listed bins by (distance, bin), and returns which are tied.
  [[gnu::noinline]] const std::uint8_t* order_exactly(std::size_t size) {
    measured_.clear();
    for (std::size_t i = 0; i < size; ++i) measured_.emplace_back(distances_[i], bins_[i]);
    std::sort(measured_.begin(), measured_.end());
    tied_.resize(size);
    for (std::size_t i = 0; i < size; ++i) {
      std::tie(distances_[i], bins_[i]) = measured_[i];
      tied_[i] = i > 0 && distances_[i] == distances_[i - 1] ? 1 : 0;
    }
    return tied_.data();
  }

  const BinSearch& search_;
  const RankingSink& sink_;
  std::size_t axes_;
  NearestKeys nearest_;
  std::vector<float> tile_;  // axes x lanes
  std::size_t length_ = 0;
  std::vector<std::size_t> homes_, starts_;
  std::vector<Pending> pending_;
  std::vector<std::uint32_t> bins_;
  std::vector<double> distances_;
  std::vector<std::uint8_t> tied_;
  std::vector<std::pair<double, std::uint32_t>> measured_;
};

}  // namespace

void scan_bins(const BinSearch& search, const RankingSink& sink, Worker& worker) {
  BinScanner scanner(search, sink);
  while (const auto task = worker.next_task()) {
    const std::size_t first = *task * search.queries_per_task;
    scanner.run(first, std::min(first + search.queries_per_task, search.query_count), worker);
  }
}

NEARVOTE_KERNEL_END
