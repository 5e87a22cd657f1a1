#pragma once

// What the core asks of the operating system, on Linux, macOS and Windows. system.cpp also defines
// allocate_aligned() and free_aligned(), and is the only file that includes a system's headers.

#include <cstddef>
#include <string>

namespace nearvote {

// The variable's value as the process has it now, or "" if it is not set.
std::string environment_variable(const char* name);

// How many CPUs the calling thread may run on, by its affinity mask where the system has one.
std::size_t allowed_cpus() noexcept;

// Has `before` called ahead of every fork, and `in_child` after it. Either may be null. Returns
// whether they were registered, which they never are on a system without forks.
bool on_fork(void (*before)(), void (*in_child)()) noexcept;

// Throws std::bad_alloc unless that many more threads can start with some memory to spare. Their
// stacks have `stack_bytes`, or the default size if that is 0.
void require_room_for_threads(std::size_t count, std::size_t stack_bytes = 0);

}  // namespace nearvote
