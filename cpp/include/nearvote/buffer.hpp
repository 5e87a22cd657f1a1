#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace nearvote {

// Cache-line aligned memory, on huge pages where it is large and the system has them.
void* allocate_aligned(std::size_t bytes);
void free_aligned(void* memory) noexcept;

// Leaves new elements unset, so that the threads that fill a large array are the first to touch it.
template <class T>
struct UnsetAllocator {
  using value_type = T;

  UnsetAllocator() = default;
  template <class U>
  explicit UnsetAllocator(const UnsetAllocator<U>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_aligned(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t /*count*/) noexcept { free_aligned(memory); }
  template <class U>
  void construct(U* place) noexcept {
    ::new (static_cast<void*>(place)) U;
  }
  bool operator==(const UnsetAllocator&) const = default;
};

template <class T>
using Buffer = std::vector<T, UnsetAllocator<T>>;

template <class... Vectors>
std::size_t bytes_of(const Vectors&... vectors) {
  return (... + (vectors.capacity() * sizeof(typename Vectors::value_type)));
}

}  // namespace nearvote
