#pragma once

#include <span>

#include "nearvote/neighborhood.hpp"
#include "nearvote/rule.hpp"

namespace nearvote {

// The weighted medians of the neighbours' targets under every rule, from one search, as queries x
// rules x targets. A median is the quantile that predict_quantiles() gives at one half.
void medians_under_rules(const NeighborhoodSource& source, std::span<const Rule* const> rules,
                         std::span<double> medians);

}  // namespace nearvote
