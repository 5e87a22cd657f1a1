#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "learning/soft_vote.hpp"
#include "nearvote/learning.hpp"
#include "support/parallel.hpp"

namespace nearvote {

// A learner is one network in training: its parameters, Adam's state, and room for a batch.
class Learner {
 public:
  Learner(const LocatedRows& data, Recipe recipe);

  void train(const TrainingRound& round, Worker& worker);

  // These use the running average of the parameters. Trainer describes them.
  void validate(const Validation& validation, std::span<double> losses);
  double differentiate(std::span<const std::uint32_t> rows, std::span<float> gradient);
  std::span<const float> weights();
  std::span<const float> parameters() const { return averages_; }
  void restore(std::span<const float> parameters);

 private:
  void make_curves(const float* parameters);
  void make_layers(const float* parameters);
  std::vector<std::uint32_t> find_neighborhoods(std::span<const std::uint32_t> rows,
                                                std::size_t batch_size);
  void forward(std::span<const std::uint32_t> rows, bool is_training);
  double imitate(std::span<const std::uint32_t> rows);
  double backward(std::span<const std::uint32_t> rows, bool is_training);
  void backward_through_layers(std::size_t rows, float dropout);
  void backward_through_curves(std::size_t rows);
  void backward_to_layers();
  void backward_to_curves(float share);
  void update_curves(std::size_t steps, float learning_rate, float averaging);
  void update(std::size_t first, std::size_t end, std::size_t steps, float learning_rate,
              float averaging);

  const Architecture& architecture_;
  const LocatedRows& data_;
  const LearningKernels& kernels_ = learning_kernels();
  Recipe recipe_;
  SoftVote vote_;
  std::mt19937_64 random_;
  std::size_t steps_ = 0;

  Buffer<float> parameters_, averages_, first_moments_, second_moments_;
  Buffer<float> weights_;
  std::vector<float> scales_;  // of each feature, and then of the outputs
  Buffer<float> gradient_;     // by the weights, until it is taken back to the parameters

  Buffer<float> positions_, activations_, points_;
  Buffer<float> by_activations_, by_points_, transposed_;
};

}  // namespace nearvote
