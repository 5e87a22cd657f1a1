#pragma once

#include <cstddef>

#include "stages.hpp"

namespace nearvote::bench {

// The vote of the k nearest rows, with each row at the centre of one of at most `count` bins. The
// bins are always scanned at the best level.
VoteTiming time_binned_vote(const Problem& problem, std::size_t count, std::size_t k,
                            const Execution& execution);

}  // namespace nearvote::bench
