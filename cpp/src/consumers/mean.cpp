#include "nearvote/mean.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/require.hpp"

namespace nearvote {

void predict_means(const NeighborhoodSource& source, const Rule& rule, std::span<double> means,
                   std::span<double> deviations) {
  const Outcomes& outcomes = source.outcomes();
  const std::size_t width = outcomes.task.targets_per_row();
  require(width > 0, "A mean needs targets.");
  require(means.size() == source.size() * width &&
              (deviations.empty() || deviations.size() == means.size()),
          "The output must hold one value per query and target.");

  source.visit(rule.request_for(source), [&]() -> Consumer {
    return [&, scratch = Buffer<double>()](std::size_t query, const Neighborhood& near) mutable {
      const std::span<const double> weights = rule.weigh(query, near, scratch);
      for (std::size_t j = 0; j < width; ++j) {
        const auto cell = [&](std::size_t i) { return near.voters[i] * width + j; };
        double sum = 0;
        double total = 0;  // below 1 where holding a group out leaves too few voters
        double least = std::numeric_limits<double>::infinity();
        double greatest = -least;
        for (std::size_t i = 0; i < weights.size(); ++i) {
          const double target = outcomes.targets[cell(i)];
          sum += weights[i] * target;
          total += weights[i];
          least = std::min(least, target);
          greatest = std::max(greatest, target);
        }
        // Rounding must not carry a mean past its targets, as a rate of 1 would show.
        const double mean =
            rule.is_signed() ? sum / total : std::min(std::max(sum / total, least), greatest);
        means[query * width + j] = mean;
        if (deviations.empty()) continue;
        double variance = 0;
        for (std::size_t i = 0; i < weights.size(); ++i) {
          const double gap = outcomes.targets[cell(i)] - mean;
          const double within = outcomes.variances.empty() ? 0 : outcomes.variances[cell(i)];
          variance += weights[i] * (gap * gap + within);
        }
        deviations[query * width + j] = std::sqrt(std::max(variance / total, 0.0));
      }
    };
  });
}

}  // namespace nearvote
