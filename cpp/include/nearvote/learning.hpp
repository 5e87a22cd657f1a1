#pragma once

// Training the networks of a learned metric. The caller sets the starting point and the schedule.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "nearvote/buffer.hpp"
#include "nearvote/embedding.hpp"

namespace nearvote {

// Training facts are what is known of each row that trains or validates, beside its cells.
struct TrainingFacts {
  std::vector<std::int32_t> classes;  // empty if there are targets
  std::vector<float> targets;         // rows x targets, each of about unit variance
  std::vector<float> masses;
  std::vector<float> repeat_masses;  // the part of each mass that may vote for its own row
  std::vector<std::int32_t> groups;  // rows of one group do not vote for each other
};

// The rows that train or validate a metric's networks, with each cell located among its knots.
struct LocatedRows : TrainingFacts {
  // The facts are those of the chosen `rows` of `cells`, in their order. Throws
  // std::invalid_argument unless the sizes agree.
  LocatedRows(Architecture architecture, const StridedTable& cells,
              std::span<const std::size_t> rows, TrainingFacts facts, const Execution& execution);

  std::size_t target_count() const { return targets.size() / masses.size(); }
  // Throws std::invalid_argument unless these are the numbers of some rows.
  void require_rows(std::span<const std::uint32_t> rows) const;

  Architecture architecture;
  Buffer<float> positions;  // rows x features, from Architecture::locate
};

// A validation is some rows that vote, of which the first `scored` are also voted on.
struct Validation {
  std::span<const std::uint32_t> rows;
  std::size_t scored = 0;
};

// The loss of a soft vote among the rows at the given points, which are rows x dimensions: the mean
// log loss, or the mean squared error.
double validate_points(const LocatedRows& data, const Validation& validation,
                       std::span<const float> points);

// Shows where the outcomes jump. For each sample of rows, boosts `trees` small trees on each of the
// `outcomes`, which are classes or targets, and sums what their cuts gain at each slot.
void find_split_gains(const LocatedRows& data,
                      std::span<const std::span<const std::uint32_t>> samples,
                      std::span<const std::size_t> outcomes, std::size_t trees,
                      std::span<float> gains, const Execution& execution);

// The parameters are what training moves. They are laid out as the weights are, and followed by the
// logarithms of each feature's scale and of the outputs' scale, padded to a multiple of kLayerStep.
// In a category's slot, or that of a missing cell, the parameters are the curves' departure from
// their starting values. At a number's knot they are the rise of that departure since the last
// knot.
std::size_t parameter_count(const Architecture& architecture);

// A recipe is the starting point of one network, and how its training is restrained.
struct Recipe {
  std::vector<float> start_curves;  // per slot and curve
  std::vector<float> slot_shares;   // the share of a number's cells at each knot, to centre it
  std::vector<float> slot_gains;    // what a slot's parameters are multiplied by
  std::vector<float> parameters;
  std::vector<float> rates;      // per parameter: the step size of Adam
  std::vector<float> penalties;  // per parameter: the loss gains penalty x parameter^2 / 2
  float sparsity = 0;            // the loss gains this much per unit of each feature's scale
  float dropout = 0;
  std::uint64_t seed = 0;
  // Whether the outputs are to equal the targets, of which there are as many, and not to vote.
  bool imitates = false;
};

// A round is a run of training steps.
struct TrainingRound {
  std::span<const std::uint32_t> rows;
  std::size_t batch_size = 0;
  std::span<const float> learning_rates;  // per step: what the recipe's rates are multiplied by
  float averaging = 1;  // the newest step's share in the running average of the parameters
  // The curves and the scales move once in this many steps, by the gradient of all of them. A batch
  // touches few of their slots, and a move costs work for every one.
  std::size_t curve_period = 1;
  // Above 1, each batch is one of this many neighbourhoods of a larger sample. Its rows lie
  // as close as those of that sample, so that their vote rewards finer detail.
  std::size_t neighborhoods = 1;
};

class Learner;

// A trainer holds several networks in training. Each runs on one thread, so the results do not
// depend on the thread count. They do depend on the instruction set.
class Trainer {
 public:
  // Throws std::invalid_argument unless the sizes agree.
  Trainer(std::shared_ptr<const LocatedRows> data, std::vector<Recipe> recipes);
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer();

  // Runs a round for each network. If there are validations, returns kValidatedScales losses for
  // each averaged network: at its own distances, and at half of them. A network that has grown too
  // sure of itself does better there, and tuning can undo that much.
  static constexpr std::size_t kValidatedScales = 2;
  std::vector<double> train(std::span<const TrainingRound> rounds,
                            std::span<const Validation> validations, const Execution& execution);

  // The running average of a network's parameters, and a way back to an earlier one.
  std::span<const float> parameters(std::size_t network) const;
  void restore(std::size_t network, std::span<const float> parameters);

  // The averaged network as Embedding takes it.
  std::span<const float> weights(std::size_t network);

  // The loss of one batch under the averaged network, without penalties or dropout, and its
  // gradient by the parameters.
  double differentiate(std::size_t network, std::span<const std::uint32_t> rows,
                       std::span<float> gradient);

  const Architecture& architecture() const { return data_->architecture; }

 private:
  Learner& learner(std::size_t network) const;

  std::shared_ptr<const LocatedRows> data_;
  std::vector<std::unique_ptr<Learner>> learners_;
};

// Writes the leading principal axes of some points as the rows of `axes`, by subspace iteration,
// and returns the variance along each. Unlike LAPACK's, they do not depend on a thread count.
// `width` is a multiple of kLayerStep.
std::vector<float> find_principal_axes(std::span<const float> points, std::size_t width,
                                       std::span<float> axes);

}  // namespace nearvote
