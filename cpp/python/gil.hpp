#pragma once

// How a call into the core runs: without the GIL, which it takes back only to answer Ctrl-C and to
// report progress.

#include <pybind11/pybind11.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

#include "nearvote/arithmetic.hpp"
#include "nearvote/execution.hpp"

namespace nearvote::python {

namespace py = pybind11;

// Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown by unwinding its
// stack, which aborts the process from inside a destructor or an OpenMP region. This stops the
// unwinding at once, and the thread sleeps until the process is gone, as it does in later versions.
[[gnu::noinline]] inline void take_gil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

class GilReleased {
 public:
  GilReleased() { thread = PyEval_SaveThread(); }
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased() { take_gil(thread); }

  static inline thread_local PyThreadState* thread = nullptr;
};

// Only inside the scope of a GilReleased.
class GilRetaken {
 public:
  GilRetaken() { take_gil(GilReleased::thread); }
  GilRetaken(const GilRetaken&) = delete;
  GilRetaken& operator=(const GilRetaken&) = delete;
  ~GilRetaken() { PyEval_SaveThread(); }
};

template <class Function>
decltype(auto) without_gil(Function function) {
  // A thread's first throw allocates its exception state, and aborts if memory has run out by then.
  [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
  const DefaultArithmetic arithmetic;
  const GilReleased released;
  return function();
}

// A monitor's visit is the time for which it asks for or holds the GIL, while other threads work on
// data in its thread's stack. On Windows and macOS, Python frees the stack of a daemon thread that
// it ends, with no unwinding. So the visits must stop before the shutdown begins.
class MonitorVisit {
 public:
  MonitorVisit() { ++visits; }
  MonitorVisit(const MonitorVisit&) = delete;
  MonitorVisit& operator=(const MonitorVisit&) = delete;
  ~MonitorVisit() { --visits; }

  // Asked during a visit, so that forbid() either sees the visit or is seen by it.
  static bool is_allowed() { return !forbidden; }

  // For atexit. The wait is bounded, because a forked child may count a thread that it lacks.
  static void forbid() {
    constexpr std::chrono::seconds kLongestWait{1};
    forbidden = true;
    const GilReleased released;
    const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
    while (visits > 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  }

 private:
  static inline std::atomic<int> visits = 0;
  static inline std::atomic<bool> forbidden = false;
};

// For work inside without_gil(). Answers Ctrl-C, and tells `progress` the share done unless it is
// None. The caller keeps `progress` alive.
inline Execution interruptible(std::size_t threads, py::handle progress = {}) {
  return {threads, [progress](double share) {
            const MonitorVisit visit;
            if (!MonitorVisit::is_allowed()) return;
            const GilRetaken gil;
            if (PyErr_CheckSignals() != 0) throw py::error_already_set();
            if (progress && !progress.is_none()) progress(share);
          }};
}

}  // namespace nearvote::python
