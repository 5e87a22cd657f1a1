#pragma once

#include <span>

#include "nearvote/neighborhood.hpp"
#include "nearvote/rule.hpp"

namespace nearvote {

// The weighted mean of the neighbours' targets and, unless `deviations` is empty, their weighted
// standard deviation. Both are queries x targets.
void predict_means(const NeighborhoodSource& source, const Rule& rule, std::span<double> means,
                   std::span<double> deviations = {});

}  // namespace nearvote
