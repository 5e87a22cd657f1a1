#pragma once

#include "batch.hpp"
#include "box_tree.hpp"
#include "exact_search.hpp"
#include "ranker.hpp"

NEARVOTE_KERNEL_BEGIN

// Each block's bounding box and mean, laid out [block][low, high, mean][column], with the columns
// padded by zeros to whole vectors. A box is widened by more than its own edges and a nearby
// query's coordinates were rounded, so its key has no error but a relative one.
class BlockBoxes {
 public:
  BlockBoxes(const PointSet& set, const Execution& execution)
      : width_(round_up(set.width(), kLanes)),
        count_(ceil_div(set.placed_count, kBlockSize)),
        values_(count_ * 3 * width_) {
    const auto fill = [&](std::size_t begin, std::size_t end) {
      std::vector<float> placed(width_, 0.0F);
      for (std::size_t block = begin; block < end; ++block) summarize(set, block, placed.data());
    };
    parallel_ranges(count_, kBlockSize * width_, execution, fill);
  }

  std::size_t count() const { return count_; }
  std::size_t width() const { return width_; }
  const float* lows(std::size_t block) const { return &values_[3 * block * width_]; }
  const float* highs(std::size_t block) const { return lows(block) + width_; }
  const float* mean(std::size_t block) const { return lows(block) + 2 * width_; }
  std::size_t memory_bytes() const { return bytes_of(values_); }

 private:
  void summarize(const PointSet& set, std::size_t block, float* placed) {
    float* low = &values_[3 * block * width_];
    float* high = low + width_;
    float* mean = high + width_;
    std::fill_n(low, width_, kInfinity);
    std::fill_n(high, width_, -kInfinity);
    std::fill_n(mean, width_, 0.0F);
    PointReader reader(set);
    const std::size_t size = std::min(kBlockSize, set.placed_count - block * kBlockSize);
    const Floats share = splat(1 / static_cast<float>(size));
    for (std::size_t i = 0; i < size; ++i) {
      reader.read<1>(block * kBlockSize + i, placed);
      for (std::size_t j = 0; j < width_; j += kLanes) {
        const Floats values = load(placed + j);
        store(low + j, min(load(low + j), values));
        store(high + j, max(load(high + j), values));
        store(mean + j, multiply_add(values, share, load(mean + j)));
      }
    }
    for (std::size_t j = 0; j < width_; ++j) {
      low[j] -= 4 * kRoundoff<float> * std::abs(low[j]);
      high[j] += 4 * kRoundoff<float> * std::abs(high[j]);
    }
  }

  std::size_t width_;
  std::size_t count_;
  Buffer<float> values_;
};

// Each query reads its home block first. Then the batch goes through the blocks from its middle
// outwards, and a query skips those whose box lies beyond its bound.
template <class Filter>
class ScanSearcher final : public Searcher {
  using Norm = typename Filter::Norm;

 public:
  ScanSearcher(const PointSet& set, const Norm& norm, const typename Filter::Points& points,
               const BlockBoxes& boxes, const SearchJob& job)
      : set_(&set),
        norm_(norm),
        boxes_(&boxes),
        job_(job),
        filter_(set, norm, points),
        ranker_(set, job_),
        exact_search_(set, job_),
        box_growth_(1 + 4 * static_cast<float>(set.width() + 8) * kRoundoff<float>) {
    batch_.columns = set.width();
  }

  void search(std::span<const Ticket> tickets) override {
    load_batch(tickets);
    homes_.assign(boxes_->count(), 0);
    for (std::size_t i = 0; i < tickets.size(); ++i) homes_[home_of(tickets[i])] |= bit(i);
    order_blocks_from_middle();
    for (QueryMask unfinished = filtered_; unfinished != 0; unfinished &= filtered_) {
      scan_blocks(tickets, unfinished);
      for (const std::size_t member : MaskMembers(unfinished & filtered_)) {
        if (filter_.finish(member, batch_)) {
          unfinished &= ~bit(member);
        } else {
          batch_.selectors[member].start_again();
        }
        note_bound(member);
      }
    }
    for (std::size_t i = 0; i < tickets.size(); ++i) {
      const Query& query = batch_.queries[i];
      Selector& selector = batch_.selectors[i];
      if ((filtered_ & bit(i)) != 0) selector.finish();
      if ((filtered_ & bit(i)) == 0 || selector.gave_up()) {
        exact_search_.add(query.number());
      } else if (!ranker_.screens_out(query, selector)) {
        ranker_.deliver(query, selector);
      }
    }
    exact_search_.run();
    const double box_test = 4 + 3 * Norm::kCyclesPerVector * static_cast<double>(batch_.columns);
    box_cycles_ += static_cast<double>(tickets.size() * boxes_->count()) * box_test / kLanes;
  }

  Effort effort() const override {
    return {box_cycles_ + filter_.cycles() + exact_search_.cycles(),
            static_cast<double>(blocks_read_ * kBlockSize)};
  }

 private:
  static QueryMask bit(std::size_t member) { return QueryMask{1} << member; }
  static std::size_t home_of(const Ticket& ticket) {
    return ticket.home_leaf * kLeafSize / kBlockSize;
  }

  // Past this many candidates within the margin, the exact search is cheaper than fetching each of
  // their rows. It also bounds the batch's memory.
  std::size_t crowd() const {
    constexpr std::size_t kValuesAlwaysFetched = std::size_t{1} << 17;
    const std::size_t few =
        std::clamp<std::size_t>(kValuesAlwaysFetched / set_->points.columns(), 64, 2048);
    return std::max(few, set_->placed_count / 16);
  }

  void load_batch(std::span<const Ticket> tickets) {
    const std::size_t columns = batch_.columns;
    batch_.queries.reserve(tickets.size());
    batch_.selectors.reserve(tickets.size());
    while (batch_.queries.size() < tickets.size()) {
      batch_.queries.emplace_back(*set_, *job_.queries, Norm::kSquaresKeys, Filter::kKeySource);
      batch_.selectors.emplace_back(*set_, job_, crowd());
    }
    groups_ = ceil_div(tickets.size(), kLanes);
    batch_.placed.assign(groups_ * columns * kLanes, 0.0F);
    batch_.precise.assign(set_->outgrows_float32 ? batch_.placed.size() : 0, 0.0);
    batch_.bounds.fill(kUnbounded);
    middle_.assign(boxes_->width(), 0.0F);
    filtered_ = 0;
    const float share = 1 / static_cast<float>(tickets.size());
    for (std::size_t i = 0; i < tickets.size(); ++i) {
      Query& query = batch_.queries[i];
      query.read(tickets[i].query);
      if (!query.is_in_frame()) continue;
      filtered_ |= bit(i);
      filter_.start(i, job_.demand, batch_);
      batch_.selectors[i].start(query);
      note_bound(i);
      for (std::size_t j = 0; j < columns; ++j) {
        const std::size_t place = (i / kLanes * columns + j) * kLanes + i % kLanes;
        batch_.placed[place] = query.placed<float>()[j];
        if (!batch_.precise.empty()) batch_.precise[place] = query.placed<double>()[j];
        middle_[j] += query.placed<float>()[j] * share;
      }
    }
  }

  void order_blocks_from_middle() {
    order_.resize(boxes_->count());
    for (std::size_t block = 0; block < order_.size(); ++block) {
      Floats squares{};
      for (std::size_t j = 0; j < middle_.size(); j += kLanes) {
        const Floats gap = load(boxes_->mean(block) + j) - load(&middle_[j]);
        squares = multiply_add(gap, gap, squares);
      }
      const std::uint64_t key = std::bit_cast<std::uint32_t>(fold<Fold::sum>(squares)[0]);
      order_[block] = key << 32 | block;
    }
    std::sort(order_.begin(), order_.end());
  }

  void scan_blocks(std::span<const Ticket> tickets, QueryMask members) {
    // Each block is scanned only once the next is known, so that the filter can fetch that one.
    std::size_t due = 0;
    QueryMask due_members = 0;
    const auto queue = [&](std::size_t block, QueryMask mask) {
      if (mask != 0) scan(std::exchange(due, block), block, std::exchange(due_members, mask));
    };
    for (std::size_t i = 0; i < tickets.size(); ++i) {
      const std::size_t home = home_of(tickets[i]);
      if ((homes_[home] & (bit(i) - 1)) == 0) queue(home, homes_[home] & members);
    }
    scan(due, due, std::exchange(due_members, 0));
    for (const std::uint64_t entry : order_) {
      const auto block = static_cast<std::uint32_t>(entry);
      queue(block, within_reach(block) & ~homes_[block] & members);
    }
    scan(due, due, due_members);
  }

  NEARVOTE_INLINE QueryMask within_reach(std::size_t block) const {
    const float* lows = boxes_->lows(block);
    const float* highs = boxes_->highs(block);
    QueryMask mask = 0;
    for (std::size_t group = 0; group < groups_; ++group) {
      const float* queries = batch_.group(group);
      const Floats keys = norm_.template keys<1>(batch_.columns, [&](std::size_t j, std::size_t) {
        return gap_to_interval(differences(queries + j * kLanes, highs[j]),
                               differences(queries + j * kLanes, lows[j]));
      })[0];
      const QueryMask lanes =
          lanes_at_most(keys, load(&batch_.bounds[group * kLanes]) * box_growth_);
      mask |= lanes << (group * kLanes);
    }
    return mask;
  }

  void scan(std::size_t block, std::size_t next, QueryMask members) {
    members &= filtered_;
    if (members == 0) return;
    job_.worker->checkpoint();
    blocks_read_ += static_cast<std::size_t>(std::popcount(members));
    filter_.scan(block, next, members, batch_);
    for (const std::size_t member : MaskMembers(members)) note_bound(member);
  }

  NEARVOTE_INLINE void note_bound(std::size_t member) {
    const Selector& selector = batch_.selectors[member];
    batch_.bounds[member] = batch_.queries[member].reach(selector.bound());
    if (selector.gave_up()) filtered_ &= ~bit(member);
  }

  const PointSet* set_;
  Norm norm_;
  const BlockBoxes* boxes_;
  SearchJob job_;
  Filter filter_;
  Ranker ranker_;
  ExactSearch exact_search_;
  float box_growth_;  // covers the rounding of a box's key
  Batch batch_;
  std::size_t groups_ = 0;
  QueryMask filtered_ = 0;
  std::vector<QueryMask> homes_;  // by block: the queries that start there
  std::vector<float> middle_;
  std::vector<std::uint64_t> order_;  // a block's distance in the high half, its number in the low
  double box_cycles_ = 0;
  std::size_t blocks_read_ = 0;
};

template <class Filter>
class ScanEngine final : public Engine {
  using Norm = typename Filter::Norm;

 public:
  ScanEngine(const PointSet& set, const Norm& norm, const Execution& execution)
      : set_(&set), norm_(norm), points_(set, execution), boxes_(set, execution) {}

  std::unique_ptr<Searcher> make_searcher(const SearchJob& job) const override {
    return std::make_unique<ScanSearcher<Filter>>(*set_, norm_, points_, boxes_, job);
  }

  std::size_t batch_size(std::size_t share, const Demand& demand) const override {
    constexpr std::size_t kValuesWorthAThread = std::size_t{1} << 21;
    constexpr std::size_t kCandidatesPerBatch = std::size_t{1} << 19;
    const std::size_t values = set_->placed_count * set_->width();
    const std::size_t wanted = std::max(share, ceil_div(kValuesWorthAThread, values));
    return std::min({wanted, kBatchSize, ceil_div(kCandidatesPerBatch, demand.count)});
  }

  std::size_t memory_bytes() const override {
    return points_.memory_bytes() + boxes_.memory_bytes();
  }

 private:
  const PointSet* set_;
  Norm norm_;
  typename Filter::Points points_;
  BlockBoxes boxes_;
};

NEARVOTE_KERNEL_END
