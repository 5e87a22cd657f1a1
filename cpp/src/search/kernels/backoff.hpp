#pragma once

#include "target.hpp"

NEARVOTE_KERNEL_BEGIN

// Says when to try a shortcut that is costly where it fails. After each failure in a row it is left
// out for twice as many queries.
class Backoff {
 public:
  NEARVOTE_INLINE bool allows_a_try() {
    if (pause_left_ == 0) [[likely]]
      return true;
    --pause_left_;
    return false;
  }

  // Returns `succeeded`.
  NEARVOTE_INLINE bool record(bool succeeded) {
    pause_left_ = succeeded ? 0 : next_pause_;
    next_pause_ = succeeded ? 0 : std::min(2 * next_pause_ + 1, kLongestPause);
    return succeeded;
  }

 private:
  static constexpr int kLongestPause = 31;

  int pause_left_ = 0;
  int next_pause_ = 0;
};

NEARVOTE_KERNEL_END
