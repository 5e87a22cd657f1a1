#include "learning/kernels.hpp"

#include "pairs.hpp"
#include "products.hpp"

NEARVOTE_KERNEL_BEGIN

namespace {

void centre(float* matrix, std::size_t rows, std::size_t columns) {
  for (float* first = matrix; first != matrix + columns; first += kLanes) {
    Floats sum{};
    for (std::size_t row = 0; row < rows; ++row) sum += load(first + row * columns);
    const Floats mean = sum / static_cast<float>(rows);
    for (std::size_t row = 0; row < rows; ++row) {
      store(first + row * columns, load(first + row * columns) - mean);
    }
  }
}

void drop_out(float* values, std::size_t rows, std::size_t columns, std::size_t stride, float share,
              std::uint32_t seed) {
  using Bits [[gnu::vector_size(4 * kLanes)]] = std::uint32_t;
  // A hash of a counter, so that no draw waits for the last.
  constexpr std::uint32_t kStep = 0x9E3779B1U;
  Bits counter = bits_as<Bits>(lane_numbers()) * kStep + seed;
  const auto threshold = static_cast<std::int32_t>(share * 0x1p31F);
  const float scale = 1 / (1 - share);
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t column = 0; column < columns; column += kLanes) {
      counter += static_cast<std::uint32_t>(kLanes * kStep);
      const Bits random = (counter ^ (counter >> 15)) * 0x85EBCA6BU;
      float* place = values + row * stride + column;
      store(place, bits_as<Ints>(random >> 1) < threshold ? Floats{} : load(place) * scale);
    }
  }
}

void gate(float* gradient, const float* activations, std::size_t rows, std::size_t columns,
          std::size_t stride, float scale, float* sums) {
  std::fill_n(sums, columns, 0.0F);
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t column = 0; column < columns; column += kLanes) {
      const std::size_t place = row * stride + column;
      const Floats passed =
          load(activations + place) > 0 ? load(gradient + place) * scale : Floats{};
      store(gradient + place, passed);
      store(sums + column, load(sums + column) + passed);
    }
  }
}

// Values that decay step after step would turn subnormal, which is slow on many CPUs.
NEARVOTE_INLINE Floats flushed(Floats x) { return abs(x) < 1e-12F ? Floats{} : x; }

void update(const AdamUpdate& shared_update) {
  const AdamUpdate adam = shared_update;  // a copy that no store can alias
  constexpr float kLeastSquare = 1e-16F;
  for (std::size_t i = 0; i < adam.count; i += kLanes) {
    Floats parameter = load(adam.parameters + i);
    const Floats slope = multiply_add(load(adam.penalties + i), parameter, load(adam.gradient + i));
    const Floats first = load(adam.first_moments + i) * adam.momentum + slope * (1 - adam.momentum);
    const Floats second = load(adam.second_moments + i) * adam.memory +
                          (slope * slope + kLeastSquare) * (1 - adam.memory);
    const Floats move = first * adam.correction / sqrt(second);
    parameter = flushed(parameter - move * load(adam.rates + i) * adam.learning_rate);
    const Floats average = load(adam.averages + i);
    store(adam.first_moments + i, flushed(first));
    store(adam.second_moments + i, second);
    store(adam.parameters + i, parameter);
    store(adam.averages + i, flushed(average + (parameter - average) * adam.averaging));
  }
}

}  // namespace

const LearningKernels& learning_kernels() {
  static constexpr LearningKernels kKernels{multiply<true>, multiply<false>, transpose, centre,
                                            weigh_pairs,    pull_pairs,      drop_out,  gate,
                                            update};
  return kKernels;
}

NEARVOTE_KERNEL_END
