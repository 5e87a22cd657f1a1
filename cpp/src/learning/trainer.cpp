#include <algorithm>
#include <utility>

#include "learning/learner.hpp"
#include "learning/network.hpp"
#include "nearvote/arithmetic.hpp"
#include "nearvote/learning.hpp"
#include "support/parallel.hpp"
#include "support/require.hpp"

namespace nearvote {

namespace {

void require_validations(const LocatedRows& data, std::span<const Validation> validations) {
  for (const Validation& validation : validations) {
    data.require_rows(validation.rows);
    require(validation.scored > 0 && validation.scored <= validation.rows.size(),
            "A validation needs some rows to score.");
  }
}

}  // namespace

LocatedRows::LocatedRows(Architecture architecture, const StridedTable& cells,
                         std::span<const std::size_t> rows, TrainingFacts facts,
                         const Execution& execution)
    : TrainingFacts(std::move(facts)), architecture(std::move(architecture)) {
  require(!rows.empty() && masses.size() == rows.size() && repeat_masses.size() == rows.size() &&
              groups.size() == rows.size(),
          "Each row needs its masses and a group.");
  require(targets.empty() ? classes.size() == rows.size() : targets.size() % rows.size() == 0,
          "Each row needs a class or targets.");
  require(std::ranges::max(rows) < cells.rows, "A row is outside the table.");
  const Architecture& reader = this->architecture;
  reader.require_columns(cells);
  const std::size_t features = reader.features().size();
  positions.resize(rows.size() * features);
  parallel_ranges(rows.size(), features, execution, [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i)
      reader.locate(cells, rows[i], &positions[i * features]);
  });
}

void LocatedRows::require_rows(std::span<const std::uint32_t> rows) const {
  require(!rows.empty() && std::ranges::max(rows) < masses.size(),
          "Expected the numbers of some rows.");
}

double validate_points(const LocatedRows& data, const Validation& validation,
                       std::span<const float> points) {
  require_validations(data, {&validation, 1});
  const std::size_t dimensions = points.size() / validation.rows.size();
  require(dimensions > 0 && dimensions % kLayerStep == 0 &&
              points.size() == dimensions * validation.rows.size(),
          "Each row needs a point, with a multiple of 16 dimensions.");
  const DefaultArithmetic arithmetic;
  return SoftVote(data, dimensions).validate(validation.rows, validation.scored, points.data());
}

std::size_t parameter_count(const Architecture& architecture) {
  return architecture.weight_count() + padded_width(architecture.features().size() + 1);
}

Trainer::Trainer(std::shared_ptr<const LocatedRows> data, std::vector<Recipe> recipes)
    : data_(std::move(data)) {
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
    require(!recipe.imitates || data_->target_count() == architecture().output_layer().width,
            "A network that imitates needs a target for each output.");
    learners_.push_back(std::make_unique<Learner>(*data_, std::move(recipe)));
  }
}

Trainer::~Trainer() = default;

Learner& Trainer::learner(std::size_t network) const {
  require(network < learners_.size(), "No such network.");
  return *learners_[network];
}

std::vector<double> Trainer::train(std::span<const TrainingRound> rounds,
                                   std::span<const Validation> validations,
                                   const Execution& execution) {
  require(rounds.size() == learners_.size() &&
              (validations.empty() || validations.size() == rounds.size()),
          "Each network needs a round, and all or none a validation.");
  for (const TrainingRound& round : rounds) {
    data_->require_rows(round.rows);
    require(round.batch_size > 0, "A batch needs a row.");
    require(round.curve_period > 0, "The curves' period must be positive.");
  }
  require_validations(*data_, validations);
  std::vector<double> losses(kValidatedScales * validations.size());
  run_workers(learners_.size(), execution, [&](Worker& worker) {
    while (const auto network = worker.next_task()) {
      learners_[*network]->train(rounds[*network], worker);
      if (validations.empty()) continue;
      learners_[*network]->validate(validations[*network],
                                    {&losses[*network * kValidatedScales], kValidatedScales});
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
                              std::span<float> gradient) {
  data_->require_rows(rows);
  require(gradient.size() == parameter_count(architecture()), "The output has the wrong size.");
  return learner(network).differentiate(rows, gradient);
}

}  // namespace nearvote
