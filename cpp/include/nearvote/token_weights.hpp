#pragma once

// Fitting a weight to each token of some rows, together with the out-of-fold score of each row.

#include <cstddef>
#include <cstdint>
#include <span>

#include "nearvote/execution.hpp"

namespace nearvote {

inline constexpr std::size_t kScoreFolds = 7;

// A linear problem is one regression for each output, on the same sparse rows. A row's entry for a
// token that it has is the product of their two factors, and rows are about 1 long.
struct LinearProblem {
  std::span<const std::size_t> starts;    // of each row in `places`, and then the end of the last
  std::span<const std::uint32_t> places;  // of the rows' tokens, in `token_factors`
  std::span<const float> row_factors, token_factors;
  std::span<const float> masses;
  std::span<const std::uint8_t> folds;  // a row of fold kScoreFolds is never left out
  std::span<const float> targets;       // outputs x rows, each output with a mean of 0
  // For classes, a score beyond its target costs nothing: the loss is a squared hinge.
  bool is_hinged = false;
  // The penalties on squared weights, in descending order. Each output goes on for as long as its
  // out-of-fold loss falls.
  std::span<const float> penalties;
};

// Writes outputs x tokens `weights` from all the rows, with the tokens' factors multiplied in, and
// outputs x rows `scores` from the other folds. Neither depends on the CPU or the thread count.
// Throws std::invalid_argument unless the sizes agree.
void fit_token_weights(const LinearProblem& problem, std::span<float> weights,
                       std::span<float> scores, const Execution& execution);

}  // namespace nearvote
