#pragma once

// The columns that a learned metric derives from a table's cells before its networks read them. A
// row's depend on its cells alone, and have the same bits on every CPU.

#include <map>
#include <memory>

#include "nearvote/tokens.hpp"

namespace nearvote {

// A token table holds a row of small integers for each of some tokens, and what one of them is
// worth in each column.
class TokenTable {
 public:
  // Throws std::invalid_argument unless the parts agree.
  TokenTable(std::span<const Token> tokens, std::span<const std::int8_t> values,
             std::span<const double> units);

  const Vocabulary& vocabulary() const { return vocabulary_; }
  std::size_t width() const { return units_.size(); }
  // Writes `factor` times the sum of the rows at some places of the vocabulary.
  void sum(std::span<const std::uint32_t> places, double factor, double* out) const;

 private:
  Vocabulary vocabulary_;
  std::vector<std::int8_t> values_;  // followed by zeros, which are an unknown token's row
  std::vector<double> units_;
};

// A scorer gives a row the sum of its tokens' weights, divided by the root of their number.
//
// That would flatter a row that helped to fit the weights. So such a row is known by its key, and
// gets the scores that it had under weights fitted without it.
//
// A text gives two more columns: the number of its tokens, and the whole text as a category, whose
// code is its place in the weights' vocabulary or -1.
struct Scorer {
  static constexpr std::size_t kTextColumns = 2;

  std::size_t column_count() const { return weights.width() + (text_column ? kTextColumns : 0); }

  TokenSource source;
  std::optional<std::size_t> text_column;
  TokenTable weights;
  TokenTable known_rows;
  // The two highest scores gain this many times their lead over the third. Among the scores of many
  // classes, those two would otherwise be lost in the noise of the rest.
  double lead_gain = 0;
};

// The derived columns are, in this order: the time of day, the weekday and the day of the year of
// each date; the seconds from the first to the second date of each pair; and all scores.
class DerivedColumns {
 public:
  static constexpr std::size_t kCyclesPerDate = 3;

  // Throws std::invalid_argument unless each scorer's two tables are equally wide.
  DerivedColumns(std::vector<std::size_t> dates, std::vector<std::array<std::size_t, 2>> date_pairs,
                 std::vector<std::shared_ptr<const Scorer>> scorers);

  std::size_t count() const { return count_; }

  // Writes rows x count() numbers. `texts` are the table's columns of text, by their places.
  void derive(const StridedCells& cells, const std::map<std::size_t, Texts>& texts,
              std::span<double> out, const Execution& execution) const;

 private:
  std::size_t derive_from_dates(const StridedCells& cells, std::size_t row, double* out) const;

  std::vector<std::size_t> dates_;
  std::vector<std::array<std::size_t, 2>> date_pairs_;
  std::vector<std::shared_ptr<const Scorer>> scorers_;
  std::size_t count_;
};

}  // namespace nearvote
