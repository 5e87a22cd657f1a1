#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace nearvote {

// Streaming k-selection: keeps the fewest smallest keys whose masses add up to a target.
// With the default mass of 1 these are the k smallest keys.
template <class Key>
class NearestHeap {
 public:
  struct Entry {
    Key key;
    double mass;
    bool operator<(const Entry& other) const { return key < other.key; }
  };

  explicit NearestHeap(double target_mass = 1) : target_(target_mass) {}

  void reset(double target_mass) {
    entries_.clear();
    target_ = target_mass;
    held_ = 0;
  }

  std::size_t size() const { return entries_.size(); }
  bool full() const { return held_ >= target_ && !entries_.empty(); }

  // The largest key kept. Only a full heap has one that later keys must beat.
  const Key& bound() const { return entries_.front().key; }

  void offer(const Key& key, double mass = 1) {
    if (mass <= 0 || (full() && !(key < bound()))) return;
    // A mass far above the target would swallow the others in the running total.
    mass = std::min(mass, 2 * target_);
    held_ += mass;
    entries_.push_back({key, mass});
    std::push_heap(entries_.begin(), entries_.end());
    while (entries_.size() > 1 && held_ - entries_.front().mass >= target_) {
      held_ -= entries_.front().mass;
      std::pop_heap(entries_.begin(), entries_.end());
      entries_.pop_back();
    }
  }

  // Smallest first. Call reset() before offering again.
  std::span<const Entry> sorted() {
    std::sort_heap(entries_.begin(), entries_.end());
    return entries_;
  }

 private:
  std::vector<Entry> entries_;
  double target_;
  double held_ = 0;
};

// The positions of the k smallest values, ordered by (value, position).
template <class Value>
std::vector<std::size_t> select_smallest(std::span<const Value> values, std::size_t k) {
  NearestHeap<std::pair<Value, std::size_t>> heap(static_cast<double>(k));
  for (std::size_t i = 0; k > 0 && i < values.size(); ++i) heap.offer({values[i], i});
  std::vector<std::size_t> positions;
  for (const auto& entry : heap.sorted()) positions.push_back(entry.key.second);
  return positions;
}

}  // namespace nearvote
