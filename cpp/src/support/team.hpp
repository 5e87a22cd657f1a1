#pragma once

// A team is the threads that run one parallel step: the caller, and helpers that outlive the step.
// team.cpp takes the helpers from OpenMP if the build has it, and otherwise from a ThreadPool.

#include <cstddef>
#include <exception>
#include <functional>

namespace nearvote {

// What each thread of a team runs. It takes the thread's number, which is 0 for the caller, and the
// size of the team. It must not throw.
using TeamMember = std::function<void(std::size_t, std::size_t)>;

// The most threads that a team can have in this process, whatever a call asks for.
std::size_t max_team_size();

// Runs `member` on up to `wanted` threads and waits for them. At most `allowed` threads are woken.
// Throws std::bad_alloc if the threads cannot start.
void run_team(std::size_t wanted, std::size_t allowed, const TeamMember& member);

// A thread's first throw allocates its exception state, and aborts if memory has run out by then.
inline void reserve_exception_state() {
  [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
}

}  // namespace nearvote
