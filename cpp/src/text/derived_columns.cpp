#include "nearvote/derived_columns.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "support/parallel.hpp"
#include "support/require.hpp"

namespace nearvote {
namespace {

// A token table's rows are summed this many columns at a time.
constexpr std::size_t kSumWidth = 16;

struct Cycle {
  double period, unit;  // in seconds
};
constexpr double kDay = 86400;
constexpr std::array<Cycle, DerivedColumns::kCyclesPerDate> kCycles{
    {{kDay, 1}, {7 * kDay, kDay}, {31556952, kDay}}};

// The periods are whole numbers, so the remainder is as exact as std::fmod's, which is much slower.
double phase(double seconds, const Cycle& cycle) {
  const double rest = seconds - std::floor(seconds / cycle.period) * cycle.period;
  return std::floor((rest < 0 ? rest + cycle.period : rest) / cycle.unit);
}

std::optional<Texts> texts_of(const Scorer& scorer, const std::map<std::size_t, Texts>& texts) {
  if (!scorer.text_column) return std::nullopt;
  const auto found = texts.find(*scorer.text_column);
  require(found != texts.end(), "The table lacks a column of text that a score reads.");
  return found->second;
}

void stretch_leads(std::span<double> scores, double gain) {
  std::array<double, 3> highest{};
  if (gain == 0 || scores.size() < highest.size()) return;
  std::partial_sort_copy(scores.begin(), scores.end(), highest.begin(), highest.end(),
                         std::greater());
  for (double& score : scores) score += gain * std::max(score - highest.back(), 0.0);
}

// A block is the tokens of some rows, which are looked up together.
class Block {
 public:
  // Reads rows from `first` on, until the block is full. Returns the first row that it left.
  std::size_t read(RowReader& reader, std::size_t first, std::size_t end) {
    constexpr std::size_t kEnoughTokens = 512;
    keys_.clear();
    tokens_.clear();
    starts_.assign(1, 0);
    for (; first < end && tokens_.size() < kEnoughTokens; ++first) {
      const RowReader::Row row = reader(first);
      keys_.push_back(row.key);
      tokens_.insert(tokens_.end(), row.tokens.begin(), row.tokens.end());
      starts_.push_back(tokens_.size());
    }
    return first;
  }

  void score(const Scorer& scorer, double* out, std::size_t out_stride) {
    const auto& [source, text_column, weights, known_rows, lead_gain] = scorer;
    key_places_.resize(keys_.size());
    token_places_.resize(tokens_.size());
    known_rows.vocabulary().find(keys_, key_places_);
    weights.vocabulary().find(tokens_, token_places_);
    for (std::size_t row = 0; row < keys_.size(); ++row) {
      double* own = out + row * out_stride;
      const std::span places(&token_places_[starts_[row]], starts_[row + 1] - starts_[row]);
      const auto count = static_cast<double>(places.size());
      if (key_places_[row] < known_rows.vocabulary().size()) {
        known_rows.sum({&key_places_[row], 1}, 1, own);
      } else {
        weights.sum(places, 1 / std::sqrt(count), own);
      }
      stretch_leads({own, weights.width()}, lead_gain);
      if (!text_column) continue;
      own[weights.width()] = count;
      own[weights.width() + 1] = places[0] < weights.vocabulary().size() ? places[0] : -1.0;
    }
  }

 private:
  std::vector<Token> keys_, tokens_;
  std::vector<std::size_t> starts_;
  std::vector<std::uint32_t> key_places_, token_places_;
};

}  // namespace

TokenTable::TokenTable(std::span<const Token> tokens, std::span<const std::int8_t> values,
                       std::span<const double> units)
    : vocabulary_(tokens),
      values_(values.size() + units.size() + kSumWidth),
      units_(units.begin(), units.end()) {
  require(!units.empty() && values.size() == tokens.size() * units.size(),
          "The values do not match their tokens.");
  std::copy(values.begin(), values.end(), values_.begin());
}

void TokenTable::sum(std::span<const std::uint32_t> places, double factor, double* out) const {
  if (width() == 1) {
    std::int32_t total = 0;
    for (const std::uint32_t place : places) total += values_[place];
    *out = total * units_[0] * factor;
    return;
  }
  // The last columns are summed with the start of the next row, which is then left out.
  for (std::size_t first = 0; first < width(); first += kSumWidth) {
    std::array<std::int32_t, kSumWidth> totals{};
    for (const std::uint32_t place : places) {
      const std::int8_t* row = &values_[place * width() + first];
      for (std::size_t i = 0; i < kSumWidth; ++i) totals[i] += row[i];
    }
    for (std::size_t i = 0; i < std::min(kSumWidth, width() - first); ++i) {
      out[first + i] = totals[i] * units_[first + i] * factor;
    }
  }
}

DerivedColumns::DerivedColumns(std::vector<std::size_t> dates,
                               std::vector<std::array<std::size_t, 2>> date_pairs,
                               std::vector<std::shared_ptr<const Scorer>> scorers)
    : dates_(std::move(dates)),
      date_pairs_(std::move(date_pairs)),
      scorers_(std::move(scorers)),
      count_(dates_.size() * kCyclesPerDate + date_pairs_.size()) {
  for (const auto& pair : date_pairs_) {
    for (const std::size_t column : pair) {
      require(std::count(dates_.begin(), dates_.end(), column) > 0, "A pair holds no two dates.");
    }
  }
  for (const auto& scorer : scorers_) {
    require(scorer && scorer->weights.width() == scorer->known_rows.width(),
            "A score's tables differ in width.");
    require(scorer->text_column.has_value() == scorer->source.terms.empty(),
            "A score reads either a text or some terms.");
    count_ += scorer->column_count();
  }
}

void DerivedColumns::derive(const StridedCells& cells, const std::map<std::size_t, Texts>& texts,
                            std::span<double> out, const Execution& execution) const {
  require(out.size() == cells.rows * count_, "The output has the wrong size.");
  for (const std::size_t date : dates_) require(date < cells.columns, "The table lacks a date.");
  if (out.empty()) return;
  constexpr std::size_t kWorkPerRow = 64;
  parallel_ranges(cells.rows, kWorkPerRow, execution, [&](std::size_t begin, std::size_t end) {
    std::size_t column = 0;
    for (std::size_t row = begin; row < end; ++row) {
      column = derive_from_dates(cells, row, &out[row * count_]);
    }
    Block block;
    for (const auto& scorer : scorers_) {
      RowReader reader(scorer->source, cells, texts_of(*scorer, texts));
      for (std::size_t row = begin; row < end;) {
        const std::size_t first = std::exchange(row, block.read(reader, row, end));
        block.score(*scorer, &out[first * count_ + column], count_);
      }
      column += scorer->column_count();
    }
  });
}

// Returns how many numbers it wrote.
std::size_t DerivedColumns::derive_from_dates(const StridedCells& cells, std::size_t row,
                                              double* out) const {
  std::size_t count = 0;
  for (const std::size_t date : dates_) {
    for (const Cycle& cycle : kCycles) out[count++] = phase(cells(row, date), cycle);
  }
  for (const auto& [from, to] : date_pairs_) out[count++] = cells(row, to) - cells(row, from);
  return count;
}

}  // namespace nearvote
