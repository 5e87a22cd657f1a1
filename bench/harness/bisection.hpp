#pragma once

#include <span>
#include <vector>

namespace nearvote {

// The k smallest keys, ascending, as the search selects them. The keys fill whole vectors.
using Bisection = std::vector<float>(std::span<const float> keys, std::size_t k);

namespace baseline {
Bisection select_by_bisection;
}
namespace avx2 {
Bisection select_by_bisection;
}
namespace avx512 {
Bisection select_by_bisection;
}

}  // namespace nearvote
