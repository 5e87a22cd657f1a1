// A few small boosted trees, grown only to see where they cut.

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "nearvote/learning.hpp"
#include "support/parallel.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

constexpr std::size_t kDepth = 4;
constexpr std::size_t kMaxTrees = 1024;
constexpr float kShrinkage = 0.5F;
// A leaf's mean is shrunk as if it had this much more mass, with a residual of 0.
constexpr float kPriorMass = 1;

// A residual is the mass of some rows, and their sum of mass x residual.
struct Residual {
  float mass = 0, sum = 0;

  void operator+=(const Residual& other) {
    mass += other.mass;
    sum += other.sum;
  }
  Residual operator-(const Residual& other) const {
    return {std::max(0.0F, mass - other.mass), sum - other.sum};
  }
  float mean() const { return sum / (mass + kPriorMass); }
  float explained() const { return sum * mean(); }
};

// A cut parts one category from the others, or a number's slots from `slot` on from the lower ones.
struct Cut {
  float gain = 0;
  std::size_t feature = 0;
  std::uint32_t slot = 0;
};

class Forest {
 public:
  Forest(const LocatedRows& data, std::span<const std::uint32_t> rows, std::span<float> gains)
      : data_(data),
        architecture_(data.architecture),
        features_(architecture_.features().size()),
        rows_(rows),
        gains_(gains),
        slots_(rows.size() * features_),
        residuals_(rows.size()),
        order_(rows.size()),
        histogram_(architecture_.slot_count()) {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      for (std::size_t feature = 0; feature < features_; ++feature) {
        // The nearest knot, so that a cut lies halfway up the rise that it asks for.
        const float position = data.positions[rows[i] * features_ + feature];
        slots_[i * features_ + feature] = static_cast<std::uint32_t>(
            architecture_.first_slot(feature) + static_cast<std::size_t>(std::lround(position)));
      }
    }
  }

  // Fits `trees` trees to one target, or to one class against the others.
  void boost(std::size_t outcome, std::size_t trees, Worker& worker) {
    const std::size_t targets = data_.target_count();
    Residual all;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const std::size_t row = rows_[i];
      const float value = targets > 0
                              ? data_.targets[row * targets + outcome]
                              : static_cast<float>(std::cmp_equal(data_.classes[row], outcome));
      residuals_[i] = {data_.masses[row], data_.masses[row] * value};
      all += residuals_[i];
      order_[i] = static_cast<std::uint32_t>(i);
    }
    for (Residual& residual : residuals_) residual.sum -= residual.mass * all.sum / all.mass;
    for (std::size_t tree = 0; tree < trees; ++tree) {
      worker.checkpoint();
      grow(order_, kDepth);
    }
  }

 private:
  // NOLINTNEXTLINE(misc-no-recursion): kDepth bounds it.
  void grow(std::span<std::uint32_t> node, std::size_t depth) {
    Residual all;
    for (const std::uint32_t i : node) all += residuals_[i];
    const Cut cut = depth > 0 && node.size() > 1 ? best_cut(node, all) : Cut();
    if (cut.gain == 0) {
      const float step = kShrinkage * all.mean();
      for (const std::uint32_t i : node) residuals_[i].sum -= residuals_[i].mass * step;
      return;
    }
    gains_[cut.slot] += cut.gain;
    const bool is_category = architecture_.features()[cut.feature].is_category;
    // Clang 14 cannot compile the subrange that the version for ranges returns.
    const auto upper = std::stable_partition(node.begin(), node.end(), [&](std::uint32_t i) {
      const std::uint32_t slot = slots_[i * features_ + cut.feature];
      return is_category ? slot != cut.slot : slot < cut.slot;
    });
    grow({node.begin(), upper}, depth - 1);
    grow({upper, node.end()}, depth - 1);
  }

  Cut best_cut(std::span<const std::uint32_t> node, const Residual& all) {
    std::ranges::fill(histogram_, Residual());
    for (const std::uint32_t i : node) {
      const Residual residual = residuals_[i];
      for (const std::uint32_t slot : std::span(&slots_[i * features_], features_)) {
        histogram_[slot] += residual;
      }
    }
    Cut best;
    const float before = all.explained();
    for (std::size_t feature = 0; feature < features_; ++feature) {
      const bool is_category = architecture_.features()[feature].is_category;
      Residual upper;
      for (std::size_t slot = architecture_.first_slot(feature + 1);
           slot-- > architecture_.first_slot(feature);) {
        if (histogram_[slot].mass == 0) continue;
        if (is_category) upper = {};
        upper += histogram_[slot];
        const float gain = upper.explained() + (all - upper).explained() - before;
        if (gain > best.gain) best = {gain, feature, static_cast<std::uint32_t>(slot)};
      }
    }
    return best;
  }

  const LocatedRows& data_;
  const Architecture& architecture_;
  std::size_t features_;
  std::span<const std::uint32_t> rows_;
  std::span<float> gains_;
  std::vector<std::uint32_t> slots_;  // rows x features
  std::vector<Residual> residuals_;   // of each row alone
  std::vector<std::uint32_t> order_;  // the rows of a node lie together
  std::vector<Residual> histogram_;
};

}  // namespace

void find_split_gains(const LocatedRows& data,
                      std::span<const std::span<const std::uint32_t>> samples,
                      std::span<const std::size_t> outcomes, std::size_t trees,
                      std::span<float> gains, const Execution& execution) {
  const std::size_t slots = data.architecture.slot_count();
  require(gains.size() == samples.size() * slots, "The output has the wrong size.");
  require(data.target_count() == 0 ||
              std::ranges::all_of(outcomes, [&](auto i) { return i < data.target_count(); }),
          "No such target.");
  require(trees <= kMaxTrees, "Too many trees.");
  for (const auto rows : samples) data.require_rows(rows);
  std::ranges::fill(gains, 0.0F);
  run_workers(samples.size(), execution, [&](Worker& worker) {
    while (const auto sample = worker.next_task()) {
      Forest forest(data, samples[*sample], gains.subspan(*sample * slots, slots));
      for (const std::size_t outcome : outcomes) forest.boost(outcome, trees, worker);
    }
  });
}

}  // namespace nearvote
