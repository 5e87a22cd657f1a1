#include "block_scan.hpp"
#include "byte_filter.hpp"
#include "float_filter.hpp"
#include "tree_search.hpp"

NEARVOTE_KERNEL_BEGIN

namespace {

template <class Norm>
std::unique_ptr<Engine> make_tree(const PointSet& set, const Norm& norm,
                                  const Execution& execution) {
  if (set.outgrows_float32) return std::make_unique<TreeEngine<Norm, double>>(set, norm, execution);
  return std::make_unique<TreeEngine<Norm, float>>(set, norm, execution);
}

template <class Filter>
std::unique_ptr<Engine> make_scan(const PointSet& set, const typename Filter::Norm& norm,
                                  const Execution& execution) {
  return std::make_unique<ScanEngine<Filter>>(set, norm, execution);
}

}  // namespace

std::unique_ptr<Engine> make_engine(const PointSet& set, Algorithm algorithm,
                                    const Execution& execution) {
  const bool scans = algorithm == Algorithm::brute;
  const auto in_float32 = [&]<class Norm>(const Norm& norm) {
    return scans ? make_scan<FloatFilter<Norm>>(set, norm, execution)
                 : make_tree(set, norm, execution);
  };
  const double p = set.metric.p;
  if (p == 1) return in_float32(Manhattan());
  if (std::isinf(p)) return in_float32(Chebyshev());
  if (p != 2) return in_float32(Minkowski(p));
  if (scans) return make_scan<ByteFilter>(set, {}, execution);
  if (set.points.columns() == 2 && !set.outgrows_float32) {
    return std::make_unique<TreeEngine<Euclidean<2>, float>>(set, Euclidean<2>(), execution);
  }
  if (set.points.columns() == 3 && !set.outgrows_float32) {
    return std::make_unique<TreeEngine<Euclidean<3>, float>>(set, Euclidean<3>(), execution);
  }
  return make_tree(set, Euclidean<>(), execution);
}

NEARVOTE_KERNEL_END
