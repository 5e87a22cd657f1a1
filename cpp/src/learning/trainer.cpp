#include <algorithm>
#include <utility>

#include "learning/learner.hpp"
#include "learning/network.hpp"
#include "nearvote/learning.hpp"
#include "support/parallel.hpp"
#include "support/require.hpp"

namespace nearvote {

namespace {

void require_trials(const Examples& examples, std::span<const Trial> trials) {
  for (const Trial& trial : trials) {
    examples.require_rows(trial.rows);
    require(trial.held > 0 && trial.held <= trial.rows.size(), "A trial needs some held rows.");
  }
}

}  // namespace

Examples::Examples(Architecture architecture, const Matrix& cells,
                   std::span<const std::size_t> rows, ExampleFacts facts,
                   const Execution& execution)
    : ExampleFacts(std::move(facts)), architecture(std::move(architecture)) {
  require(!rows.empty() && masses.size() == rows.size() && repeat_masses.size() == rows.size() &&
              groups.size() == rows.size(),
          "Each example needs its masses and a group.");
  require(targets.empty() ? classes.size() == rows.size() : targets.size() % rows.size() == 0,
          "Each example needs a class or targets.");
  require(std::ranges::max(rows) < cells.rows(), "A row is outside the table.");
  const Architecture& reader = this->architecture;
  reader.require_columns(cells);
  const std::size_t features = reader.features().size();
  positions.resize(rows.size() * features);
  parallel_ranges(rows.size(), features, execution, [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i)
      reader.locate(cells, rows[i], &positions[i * features]);
  });
}

void Examples::require_rows(std::span<const std::uint32_t> rows) const {
  require(!rows.empty() && std::ranges::max(rows) < masses.size(),
          "Expected some rows of the examples.");
}

std::vector<double> judge_points(const Examples& examples, std::span<const Trial> trials,
                                 std::span<const std::span<const float>> points,
                                 const Execution& execution) {
  require(points.size() == trials.size(), "Each trial needs its points.");
  require_trials(examples, trials);
  std::vector<double> losses(trials.size());
  run_workers(trials.size(), execution, [&](Worker& worker) {
    while (const auto task = worker.next_task()) {
      const auto& [rows, held] = trials[*task];
      const std::size_t dimensions = points[*task].size() / rows.size();
      require(dimensions > 0 && dimensions % kLayerStep == 0 &&
                  points[*task].size() == dimensions * rows.size(),
              "Each row needs a point, with a multiple of 16 dimensions.");
      losses[*task] = SoftVote(examples, dimensions).judge(rows, held, points[*task].data());
    }
  });
  return losses;
}

std::size_t parameter_count(const Architecture& architecture) {
  return architecture.weight_count() + padded_width(architecture.features().size() + 1);
}

Trainer::Trainer(std::shared_ptr<const Examples> examples, std::vector<Recipe> recipes)
    : examples_(std::move(examples)) {
  const std::size_t slots = architecture().slot_count();
  const std::size_t count = parameter_count(architecture());
  for (Recipe& recipe : recipes) {
    require(recipe.start_curves.size() == slots * kCurvesPerSlot &&
                recipe.slot_shares.size() == slots && recipe.slot_gains.size() == slots,
            "The recipe does not match the slots.");
    require(recipe.parameters.size() == count && recipe.rates.size() == count &&
                recipe.penalties.size() == count,
            "The recipe does not match the parameters.");
    require(recipe.dropout >= 0 && recipe.dropout < 1, "Dropout must be from 0 to below 1.");
    learners_.push_back(std::make_unique<Learner>(*examples_, std::move(recipe)));
  }
}

Trainer::~Trainer() = default;

Learner& Trainer::learner(std::size_t network) const {
  require(network < learners_.size(), "No such network.");
  return *learners_[network];
}

std::vector<double> Trainer::train(std::span<const Stint> stints, std::span<const Trial> trials,
                                   const Execution& execution) {
  require(stints.size() == learners_.size() && (trials.empty() || trials.size() == stints.size()),
          "Each network needs a stint, and all or none a trial.");
  for (const Stint& stint : stints) {
    examples_->require_rows(stint.rows);
    require(stint.batch_size > 0, "A batch needs a row.");
  }
  require_trials(*examples_, trials);
  std::vector<double> losses(kJudgedScales * trials.size());
  run_workers(learners_.size(), execution, [&](Worker& worker) {
    while (const auto network = worker.next_task()) {
      learners_[*network]->train(stints[*network], worker);
      if (trials.empty()) continue;
      learners_[*network]->judge(trials[*network],
                                 {&losses[*network * kJudgedScales], kJudgedScales});
    }
  });
  return losses;
}

std::span<const float> Trainer::parameters(std::size_t network) const {
  return learner(network).parameters();
}

void Trainer::restore(std::size_t network, std::span<const float> parameters) {
  require(parameters.size() == parameter_count(architecture()), "Wrong number of parameters.");
  learner(network).restore(parameters);
}

std::span<const float> Trainer::weights(std::size_t network) { return learner(network).weights(); }

double Trainer::differentiate(std::size_t network, std::span<const std::uint32_t> rows,
                              std::span<float> gradient, std::span<double> saliences) {
  examples_->require_rows(rows);
  require(gradient.size() == parameter_count(architecture()) &&
              saliences.size() == architecture().features().size(),
          "The output has the wrong size.");
  return learner(network).differentiate(rows, gradient, saliences);
}

}  // namespace nearvote
