#include "support/thread_pool.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <new>
#include <system_error>
#include <thread>

#include "support/system.hpp"

namespace nearvote {
namespace {

// A waiting thread stays awake this long. Steps often follow each other within microseconds, and
// waking a sleeper takes tens of them.
constexpr std::chrono::microseconds kSpin{200};

thread_local bool is_in_team = false;

}  // namespace

// A helper is one thread, which runs its part of a team each time that its borrower starts it.
class ThreadPool::Helper {
 public:
  // Waits until the thread has allocated what it needs, so that no team can use that memory up.
  Helper() : thread_([this] { serve(); }) { finish(); }
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper() {
    enter(State::dismissed);
    thread_.join();
  }

  void start(const TeamMember& member, std::size_t number, std::size_t size) {
    member_ = &member;
    number_ = number;
    size_ = size;
    enter(State::busy);
  }

  void finish() { state_after(State::busy); }

 private:
  // Only the helper leaves `busy`, and only its borrower leaves `idle`.
  enum class State : std::uint8_t { busy, idle, dismissed };

  void serve() {
    reserve_exception_state();
    is_in_team = true;
    enter(State::idle);
    while (state_after(State::idle) == State::busy) {
      (*member_)(number_, size_);
      enter(State::idle);
    }
  }

  void enter(State state) {
    const std::scoped_lock lock(mutex_);
    state_ = state;
    changed_.notify_all();
  }

  // Waits for the state to become another than `current`.
  State state_after(State current) {
    const auto has_changed = [&] { return state_ != current; };
    const auto start = std::chrono::steady_clock::now();
    while (!has_changed() && std::chrono::steady_clock::now() - start < kSpin) {
      std::this_thread::yield();
    }
    if (!has_changed()) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, has_changed);
    }
    return state_;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<State> state_ = State::busy;
  const TeamMember* member_ = nullptr;
  std::size_t number_ = 0;
  std::size_t size_ = 0;
  std::thread thread_;  // last, because it uses the others as soon as it starts
};

ThreadPool::ThreadPool() = default;
ThreadPool::~ThreadPool() = default;

void ThreadPool::run(std::size_t size, const TeamMember& member) {
  if (is_in_team) {
    member(0, 1);
    return;
  }
  Helpers helpers = borrow(size - 1);
  std::size_t number = 0;
  for (Helper& helper : helpers) helper.start(member, ++number, size);
  is_in_team = true;
  member(0, size);
  is_in_team = false;
  for (Helper& helper : helpers) helper.finish();
  // At the front, so that the next team gets the helpers that are still awake.
  const std::scoped_lock lock(mutex_);
  idle_.splice(idle_.begin(), helpers);
}

ThreadPool::Helpers ThreadPool::borrow(std::size_t count) {
  const std::scoped_lock lock(mutex_);
  if (idle_.size() < count) require_room_for_threads(count - idle_.size());
  try {
    while (idle_.size() < count) idle_.emplace_back();
  } catch (const std::system_error&) {
    throw std::bad_alloc();
  }
  Helpers helpers;
  while (helpers.size() < count) helpers.splice(helpers.end(), idle_, idle_.begin());
  return helpers;
}

}  // namespace nearvote
