#pragma once

// The vectorised loops of the learned metric. kernels/ is compiled once per instruction set.

#include <cstddef>
#include <cstdint>

namespace nearvote {

// A product is out = left x right, plus `bias` in every row or plus what `out` scored. `columns` is
// a multiple of kLayerStep. `left` may be read transposed, through its two strides.
struct Product {
  std::size_t rows, depth, columns;
  const float* left;
  std::size_t left_row_stride, left_depth_stride;
  const float* right;
  std::size_t right_stride;
  float* out;
  std::size_t out_stride;
  const float* addend = nullptr;  // with a stride of 0 it is a bias, and it may be `out`
  std::size_t addend_stride = 0;
  bool rectifies = false;  // whether negative results become 0
};

// The votes of a batch are worked through in panels: all rows, by this many columns.
inline constexpr std::size_t kPanelWidth = 32;

// A panel's view of the rows that it pairs. Its columns are the rows from `first` on.
struct Panel {
  float* values;  // rows x kPanelWidth
  std::size_t rows, first;
  const float* masses;
  const std::int32_t* classes;  // null for targets
  const std::int32_t* groups;
};

// An update is one step of Adam on `count` parameters, a multiple of kLayerStep.
struct AdamUpdate {
  std::size_t count;
  float *parameters, *first_moments, *second_moments, *averages;
  const float *gradient, *rates, *penalties;
  float momentum, memory, learning_rate, correction, averaging;
};

struct LearningKernels {
  void (*multiply)(const Product&);
  // Never fuses a multiplication with an addition, so that all instruction sets round alike.
  void (*multiply_portably)(const Product&);
  // Both sizes are multiples of kLayerStep.
  void (*transpose)(const float* matrix, std::size_t rows, std::size_t columns, float* out);
  // Subtracts the mean row from each row. `columns` is a multiple of kLayerStep.
  void (*centre)(float* matrix, std::size_t rows, std::size_t columns);

  // Takes a panel of -2 x the rows' dot products, and leaves closeness / distance in it, where
  // closeness is exp(-distance), or 0 within a group. Sums mass x closeness for each column into
  // `totals`. For classes, it sums that of the column's own class into `agreeing`; for targets, it
  // writes the panel of closeness to `closeness`.
  void (*weigh_pairs)(const Panel&, const float* squared_norms, float* totals, float* agreeing,
                      float* closeness);
  // Multiplies each pair by the loss's slope in its closeness, negated, and sums the columns. That
  // is `slopes` for targets. For classes, row i adds mass[j] x (if_same[i] or if_other[i]).
  void (*pull_pairs)(const Panel&, const float* if_same, const float* if_other, const float* slopes,
                     float* sums);

  // Zeroes a random `share` of a block, and scales the rest up to keep the mean.
  void (*drop_out)(float* values, std::size_t rows, std::size_t columns, std::size_t stride,
                   float share, std::uint32_t seed);
  // Carries a block of the gradient back through ReLU and dropout, and sums its columns.
  void (*gate)(float* gradient, const float* activations, std::size_t rows, std::size_t columns,
               std::size_t stride, float scale, float* sums);
  void (*update)(const AdamUpdate&);
};

const LearningKernels& learning_kernels();

namespace baseline {
const LearningKernels& learning_kernels();
}
namespace avx2 {
const LearningKernels& learning_kernels();
}
namespace avx512 {
const LearningKernels& learning_kernels();
}

}  // namespace nearvote
