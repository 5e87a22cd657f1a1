#pragma once

// How a call into the core runs: without the GIL, which it takes back only to answer Ctrl-C and to
// report progress.

#include <pybind11/pybind11.h>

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

// For work inside without_gil(). Answers Ctrl-C, and tells `progress` the share done unless it is
// None. The caller keeps `progress` alive.
inline Execution interruptible(std::size_t threads, py::handle progress = {}) {
  return {threads, [progress](double share) {
            const GilRetaken gil;
            if (PyErr_CheckSignals() != 0) throw py::error_already_set();
            if (progress && !progress.is_none()) progress(share);
          }};
}

}  // namespace nearvote::python
