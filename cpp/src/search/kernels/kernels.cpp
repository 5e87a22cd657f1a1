#include "block_scan.hpp"
#include "byte_filter.hpp"
#include "float_filter.hpp"
#include "projection.hpp"
#include "tree_search.hpp"

NEARVOTE_KERNEL_BEGIN

namespace {

template <class Coordinate>
std::unique_ptr<Engine> make_engine_in(const PointSet& set, bool scans,
                                       const Execution& execution) {
  const auto tree = [&]<class Norm>(const Norm& norm) -> std::unique_ptr<Engine> {
    return std::make_unique<TreeEngine<Norm, Coordinate>>(set, norm, execution);
  };
  const auto tree_or_scan = [&]<class Norm>(const Norm& norm) -> std::unique_ptr<Engine> {
    if (!scans) return tree(norm);
    return std::make_unique<ScanEngine<FloatFilter<Norm, Coordinate>>>(set, norm, execution);
  };
  const double p = set.metric.p;
  if (p == 1) return tree_or_scan(Manhattan());
  if (std::isinf(p)) return tree_or_scan(Chebyshev());
  if (p != 2) return tree_or_scan(Minkowski(p));
  if (scans) return std::make_unique<ScanEngine<ByteFilter>>(set, Euclidean<>(), execution);
  if constexpr (std::is_same_v<Coordinate, float>) {
    if (set.points.columns() == 2) return tree(Euclidean<2>());
    if (set.points.columns() == 3) return tree(Euclidean<3>());
  }
  return tree(Euclidean<>());
}

std::unique_ptr<Engine> make_engine(const PointSet& set, Algorithm algorithm,
                                    const Execution& execution) {
  const bool scans = algorithm == Algorithm::brute;
  return set.outgrows_float32 ? make_engine_in<double>(set, scans, execution)
                              : make_engine_in<float>(set, scans, execution);
}

void read_any_image(const PointSet& set, const Matrix& rows, std::size_t row, double* image) {
  read_image(set, rows, row, image);
}

}  // namespace

const Kernels& kernels() {
  static constexpr Kernels kKernels{read_any_image, inverse_lengths, find_axes, project,
                                    make_engine};
  return kKernels;
}

NEARVOTE_KERNEL_END
