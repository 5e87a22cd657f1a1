#pragma once

#include <cstddef>

namespace nearvote {

// A task is what is predicted for a query: one of some classes, or a value for each of some
// targets.
class Task {
 public:
  static constexpr Task of_classes(std::size_t count) { return {true, count}; }
  static constexpr Task of_targets(std::size_t count) { return {false, count}; }

  constexpr bool classifies() const { return classifies_; }
  // The number of classes, or of targets.
  constexpr std::size_t width() const { return width_; }
  // What one row's outcome is made of.
  constexpr std::size_t labels_per_row() const { return classifies_ ? 1 : 0; }
  constexpr std::size_t targets_per_row() const { return classifies_ ? 0 : width_; }

  bool operator==(const Task&) const = default;

 private:
  constexpr Task(bool classifies, std::size_t width) : classifies_(classifies), width_(width) {}

  bool classifies_;
  std::size_t width_;
};

}  // namespace nearvote
