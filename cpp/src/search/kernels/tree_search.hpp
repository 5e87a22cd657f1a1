#pragma once

#include "backoff.hpp"
#include "box_tree.hpp"
#include "exact_search.hpp"
#include "query_mask.hpp"
#include "radius_guess.hpp"
#include "ranker.hpp"

NEARVOTE_KERNEL_BEGIN

// Starts at the query's home leaf and climbs, visiting the nearest boxes first.
template <class Norm, class Coordinate>
class TreeSearcher final : public Searcher {
 public:
  TreeSearcher(const PointSet& set, const Norm& norm, const Leaves<Coordinate>& leaves,
               const BoxTree<Coordinate>& boxes, const SearchJob& job)
      : norm_(norm),
        leaves_(&leaves),
        boxes_(&boxes),
        job_(job),
        columns_(set.points.columns()),
        query_(set, *job.queries, Norm::kSquaresKeys, KeySource::coordinates),
        selector_(set, job_, kCrowd),
        ranker_(set, job_),
        exact_search_(set, job_),
        guesses_(job.demand.ceilings.empty() && !job.demand.has_radius() &&
                 selector_.count() > Selector::kMostByLanes &&
                 2 * selector_.count() <= set.points.rows()),
        guess_(selector_.count()),
        near_by_level_(boxes.level_count()) {}

  void search(std::span<const Ticket> tickets) override {
    constexpr std::size_t kPrefetchAhead = 8;
    constexpr std::size_t kValuesPerCheckpoint = std::size_t{1} << 18;
    guess_.forget();
    for (std::size_t i = 0; i < tickets.size(); ++i) {
      query_.prefetch(tickets[std::min(i + kPrefetchAhead, tickets.size() - 1)].query);
      query_.read(tickets[i].query);
      const bool is_answered = query_.is_in_frame() && filtering_.allows_a_try() &&
                               filtering_.record(answer(tickets[i].home_leaf));
      if (!is_answered) [[unlikely]]
        exact_search_.add(tickets[i].query);
      if ((leaves_visited_ - leaves_at_checkpoint_) * columns_ > kValuesPerCheckpoint / kLeafSize) {
        leaves_at_checkpoint_ = leaves_visited_;
        job_.worker->checkpoint();
      }
    }
    exact_search_.run();
  }

  Effort effort() const override {
    const double vector = Norm::kCyclesPerVector * static_cast<double>(columns_);
    const auto leaves = static_cast<double>(leaves_visited_);
    const auto nodes = static_cast<double>(nodes_visited_);
    return {leaves * (24 + 2.5 * kLeafVectors * vector) + nodes * (40 + 6 * vector) +
                exact_search_.cycles(),
            leaves * kLeafSize};
  }

 private:
  // Past this many candidates within the margin, the exact search is cheaper than ranking them.
  static constexpr std::size_t kCrowd = 1024;

  // Returns false if the keys cannot tell the query's neighbours apart.
  NEARVOTE_INLINE bool answer(std::size_t home) {
    if (!(guess_.exists() && guessing_.allows_a_try() && guessing_.record(search_within_guess()))) {
      selector_.start(query_);
      job_.demand.has_radius() ? collect() : climb_from(home);
    }
    selector_.finish();
    if (selector_.gave_up()) return false;
    if ((!guesses_ || guess_.knows_growth()) && ranker_.screens_out(query_, selector_)) {
      if (guesses_) guess_.follow(selector_.bound(), selector_.worth());
    } else {
      ranker_.deliver(query_, selector_);
      if (guesses_) guess_.follow(ranker_.needed_keys());
    }
    return true;
  }

  NEARVOTE_INLINE bool search_within_guess() {
    constexpr int kTries = 2;
    for (int tries = 0; tries < kTries; ++tries) {
      selector_.start(query_, guess_.key());
      collect();
      const std::size_t found = selector_.worth_at_most(guess_.key());
      if (found >= selector_.count()) return true;
      if (4 * found < selector_.count()) break;
      guess_.follow(guess_.key(), found);
    }
    return false;
  }

  void collect() {
    constexpr std::uint32_t kRoot = 0;
    collect(boxes_->level_count() - 1, {&kRoot, 1});
  }

  // A radius or a guess seldom falls, so the order of the visits does not matter. Going through the
  // tree in layers then takes no branch on any one box, and lets the cache misses overlap.
  void collect(std::size_t level, std::span<const std::uint32_t> nodes) {
    // A bound that does fall is heeded after this many nodes.
    constexpr std::size_t kNodesAtOnce = 32;
    KeyList& near = near_by_level_[level];
    near.truncate(0);
    near.reserve(nodes.size() * kLanes);
    const Floats bound = splat(selector_.bound());
    for (const std::size_t node : nodes) {
      near.append(Tile<1>{child_keys(level, node)}, node * kLanes, bound);
    }
    const std::span children(near.points(), near.size());
    if (level == 0) {
      collect_leaves(children, near.keys());
      return;
    }
    for (std::size_t i = 0; i < children.size() && !selector_.gave_up(); i += kNodesAtOnce) {
      collect(level - 1, children.subspan(i, std::min(kNodesAtOnce, children.size() - i)));
    }
  }

  NEARVOTE_INLINE void collect_leaves(std::span<const std::uint32_t> leaves,
                                      const float* box_keys) {
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      if (box_keys[i] > selector_.bound()) continue;
      ++leaves_visited_;
      selector_.take(leaves_->keys(norm_, leaves[i], query_.placed<Coordinate>()),
                     leaves[i] * kLeafSize);
    }
  }

  void climb_from(std::size_t home) {
    visit_leaf(home);
    std::size_t done = home;
    for (std::size_t level = 0; level < boxes_->level_count(); ++level, done /= kLanes) {
      const Floats keys = child_keys(level, done / kLanes);
      const Ints is_done = lane_numbers() == static_cast<std::int32_t>(done % kLanes);
      visit_children(level, done / kLanes, is_done ? splat(kInfinity) : keys);
    }
  }

  NEARVOTE_INLINE Floats child_keys(std::size_t level, std::size_t node) {
    ++nodes_visited_;
    return boxes_->child_keys(norm_, level, node, query_.placed<Coordinate>());
  }

  NEARVOTE_INLINE void visit_children(std::size_t level, std::size_t node, Floats keys) {
    if (lanes_at_most(keys, splat(selector_.bound())) == 0) return;
    // The lane number replaces a key's lowest bits, which can only lower it.
    constexpr std::int32_t kLaneBits = kLanes - 1;
    Ints waiting = (bits_as<Ints>(keys) & ~kLaneBits) | lane_numbers();
    while (true) {
      const Ints nearest = fold<Fold::least>(waiting);
      if ((nearest[0] & ~kLaneBits) > std::bit_cast<std::int32_t>(selector_.bound())) return;
      waiting = waiting == nearest ? splat(INT32_MAX) : waiting;
      const std::size_t child = node * kLanes + static_cast<std::size_t>(nearest[0] & kLaneBits);
      if (level == 0) {
        visit_leaf(child);
      } else {
        descend(level - 1, child);
      }
    }
  }

  void descend(std::size_t level, std::size_t node) {
    visit_children(level, node, child_keys(level, node));
  }

  NEARVOTE_INLINE void visit_leaf(std::size_t leaf) {
    ++leaves_visited_;
    selector_.offer(leaves_->keys(norm_, leaf, query_.placed<Coordinate>()), leaf * kLeafSize);
  }

  Norm norm_;
  const Leaves<Coordinate>* leaves_;
  const BoxTree<Coordinate>* boxes_;
  SearchJob job_;
  std::size_t columns_;
  Query query_;
  Selector selector_;
  Ranker ranker_;
  ExactSearch exact_search_;
  bool guesses_;
  RadiusGuess guess_;
  std::vector<KeyList> near_by_level_;  // the boxes that collect() is going through
  Backoff guessing_;
  Backoff filtering_;
  std::size_t leaves_visited_ = 0;
  std::size_t nodes_visited_ = 0;
  std::size_t leaves_at_checkpoint_ = 0;
};

template <class Norm, class Coordinate>
class TreeEngine final : public Engine {
 public:
  TreeEngine(const PointSet& set, const Norm& norm, const Execution& execution)
      : set_(&set),
        norm_(norm),
        leaves_(set, execution),
        boxes_(leaves_, set.points.columns(), execution) {}

  std::unique_ptr<Searcher> make_searcher(const SearchJob& job) const override {
    return std::make_unique<TreeSearcher<Norm, Coordinate>>(*set_, norm_, leaves_, boxes_, job);
  }

  // Long enough to be worth a thread and to feed the radius guess, short enough to balance.
  std::size_t batch_size(std::size_t share, const Demand& demand) const override {
    const std::size_t columns = set_->points.columns();
    const std::size_t worth_a_thread = ceil_div(4096, columns * columns + demand.count);
    // The exact search reads wide rows once for all the queries of a batch.
    const std::size_t sharers = std::min({share, columns, kBatchSize});
    return std::clamp<std::size_t>(std::max({share / 16, worth_a_thread, sharers}), 1, 512);
  }

  std::size_t memory_bytes() const override {
    return leaves_.memory_bytes() + boxes_.memory_bytes();
  }

 private:
  const PointSet* set_;
  Norm norm_;
  Leaves<Coordinate> leaves_;
  BoxTree<Coordinate> boxes_;
};

NEARVOTE_KERNEL_END
