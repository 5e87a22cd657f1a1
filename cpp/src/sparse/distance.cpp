#include "sparse/distance.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <span>

namespace nearvote {
namespace {

using Term = SparseDistance::Term;

// The shape of NumPy's pairwise sum, as in the dense kernels.
constexpr std::size_t kPartialSums = 8;
constexpr std::size_t kPairwiseBlock = 128;

double block_sum(std::span<const Term> terms, std::size_t begin, std::size_t end) {
  const std::size_t tail = begin + (end - begin) / kPartialSums * kPartialSums;
  std::array<double, kPartialSums> partial{};
  std::size_t i = 0;
  for (; i < terms.size() && terms[i].column < tail; ++i) {
    partial[terms[i].column % kPartialSums] += terms[i].value;
  }
  double sum = ((partial[0] + partial[1]) + (partial[2] + partial[3])) +
               ((partial[4] + partial[5]) + (partial[6] + partial[7]));
  for (; i < terms.size(); ++i) sum += terms[i].value;
  return sum;
}

// The terms lie in the columns from `begin` to `end`.
double pairwise_sum(std::span<const Term> terms, std::size_t begin, std::size_t end) {
  if (terms.empty()) return 0;
  if (terms.size() == 1) return terms[0].value;
  if (terms.size() == 2) return terms[0].value + terms[1].value;
  if (end - begin <= kPairwiseBlock) return block_sum(terms, begin, end);
  const std::size_t middle = begin + (end - begin) / 2 / kPartialSums * kPartialSums;
  std::size_t left = 0;
  for (const Term& term : terms) left += term.column < middle ? 1 : 0;
  return pairwise_sum(terms.first(left), begin, middle) +
         pairwise_sum(terms.subspan(left), middle, end);
}

double square(double value) { return value * value; }

}  // namespace

// Lists term(a's value, b's value) for each column that either row stores.
template <class Function>
void SparseDistance::list_terms(const SparseRow& a, const SparseRow& b, Function term) {
  terms_.clear();
  for (std::size_t i = 0, j = 0; i < a.size() || j < b.size();) {
    const bool in_a = j == b.size() || (i < a.size() && a.columns[i] <= b.columns[j]);
    const bool in_b = i == a.size() || (j < b.size() && b.columns[j] <= a.columns[i]);
    const std::uint32_t column = in_a ? a.columns[i] : b.columns[j];
    const double from_a = in_a ? a.values[i++] : 0;
    const double from_b = in_b ? b.values[j++] : 0;
    terms_.push_back({column, term(from_a, from_b)});
  }
}

double SparseDistance::sum_of_terms() const { return pairwise_sum(terms_, 0, columns_); }

UnitScale SparseDistance::unit_scale(const SparseRow& row) {
  double largest = 0;
  for (const double value : row.values) largest = std::max(largest, std::abs(value));
  if (largest == 0) return {};
  list_terms(row, {}, [&](double value, double) { return square(value / largest); });
  return {largest, std::sqrt(sum_of_terms())};
}

template <class Gap>
double SparseDistance::root_of_squares(const SparseRow& a, const SparseRow& b, Gap gap) {
  list_terms(a, b, [&](double x, double y) { return square(gap(x, y)); });
  if (const double sum = sum_of_terms(); sum >= 0x1p-600 && sum <= 0x1p1000) return std::sqrt(sum);

  // A square may have left the range of a double, so the gaps are taken in a unit near the
  // greatest.
  list_terms(a, b, gap);
  double greatest = 0;
  for (const Term& term : terms_) greatest = std::max(greatest, std::abs(term.value));
  if (greatest == 0) return 0;
  const double unit = std::ldexp(1.0, std::ilogb(greatest));
  for (Term& term : terms_) term.value = square(term.value / unit);
  return unit * std::sqrt(sum_of_terms());
}

double SparseDistance::chord(const SparseRow& a, UnitScale a_scale, const SparseRow& b,
                             UnitScale b_scale) {
  bool share_a_column = false;
  const double chord = root_of_squares(a, b, [&](double x, double y) {
    share_a_column = share_a_column || (x != 0 && y != 0);
    return a_scale(x) - b_scale(y);
  });
  return share_a_column ? chord : std::numbers::sqrt2;
}

double SparseDistance::euclidean(const SparseRow& a, const SparseRow& b) {
  return root_of_squares(a, b, [](double x, double y) { return x - y; });
}

double SparseDistance::manhattan(const SparseRow& a, const SparseRow& b) {
  list_terms(a, b, [](double x, double y) { return std::abs(x - y); });
  return sum_of_terms();
}

}  // namespace nearvote
