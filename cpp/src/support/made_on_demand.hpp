#pragma once

#include <atomic>
#include <memory>

namespace nearvote {

// Holds a value that is seldom needed, from the first time that it is. Threads that ask at
// once each make it, and one result is kept: a lock could be left held in a forked child.
template <class Value>
class MadeOnDemand {
 public:
  MadeOnDemand() = default;
  MadeOnDemand(const MadeOnDemand&) = delete;
  MadeOnDemand& operator=(const MadeOnDemand&) = delete;
  ~MadeOnDemand() { delete value_.load(); }

  const Value* find() const { return value_.load(); }

  template <class Make>
  const Value& get(Make make) const {
    const Value* kept = value_.load();
    if (kept) return *kept;
    auto made = std::make_unique<const Value>(make());
    return value_.compare_exchange_strong(kept, made.get()) ? *made.release() : *kept;
  }

 private:
  mutable std::atomic<const Value*> value_ = nullptr;
};

}  // namespace nearvote
