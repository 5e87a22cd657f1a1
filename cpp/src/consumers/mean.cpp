#include "nearvote/mean.hpp"

#include <algorithm>
#include <cmath>

#include "support/require.hpp"

namespace nearvote {

void predict_means(const NeighborhoodSource& source, const Rule& rule, std::span<double> means,
                   std::span<double> deviations) {
  const Outcomes& outcomes = source.outcomes();
  const std::size_t width = outcomes.target_count;
  require(width > 0, "A mean needs targets.");
  require(means.size() == source.size() * width &&
              (deviations.empty() || deviations.size() == means.size()),
          "The output must hold one value per query and target.");

  source.visit(rule.request_for(source), [&]() -> Consumer {
    return [&, scratch = Buffer<double>()](std::size_t query, const Neighborhood& near) mutable {
      const std::span<const double> weights = rule.weigh(query, near, scratch);
      for (std::size_t j = 0; j < width; ++j) {
        const auto cell = [&](std::size_t i) { return near.voters[i] * width + j; };
        double mean = 0;
        for (std::size_t i = 0; i < weights.size(); ++i) {
          mean += weights[i] * outcomes.targets[cell(i)];
        }
        means[query * width + j] = mean;
        if (deviations.empty()) continue;
        double variance = 0;
        for (std::size_t i = 0; i < weights.size(); ++i) {
          const double gap = outcomes.targets[cell(i)] - mean;
          const double within = outcomes.variances.empty() ? 0 : outcomes.variances[cell(i)];
          variance += weights[i] * (gap * gap + within);
        }
        deviations[query * width + j] = std::sqrt(std::max(variance, 0.0));
      }
    };
  });
}

}  // namespace nearvote
