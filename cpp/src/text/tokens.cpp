#include "nearvote/tokens.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "support/parallel.hpp"
#include "support/require.hpp"
#include "text/mix.hpp"

namespace nearvote {
namespace {

// A number is read as a float, so that it hashes alike from a table of either type.
std::uint64_t hash_of(double cell, const TokenSource::Column& column) {
  constexpr double kDay = 86400;
  constexpr double kGreatest = std::numeric_limits<float>::max();
  const double value = column.is_date ? std::floor(cell / kDay) : cell;
  // Adding 0 turns -0 into 0.
  const float number = static_cast<float>(std::clamp(value, -kGreatest, kGreatest)) + 0.0F;
  const std::uint32_t bits = std::isnan(cell) ? ~0U : std::bit_cast<std::uint32_t>(number);
  return mix(std::uint64_t{column.place} << 32 | bits);
}

}  // namespace

std::span<const std::uint8_t> Texts::operator[](std::size_t row) const {
  require(row < size(), "There is no such text.");
  const auto first = static_cast<std::size_t>(starts[row]);
  const auto end = static_cast<std::size_t>(starts[row + 1]);
  require(first <= end && end <= utf8.size(), "A text lies outside its column's bytes.");
  return utf8.subspan(first, end - first);
}

void hash_texts(const Texts& texts, std::span<std::uint64_t> hashes, const Execution& execution) {
  require(hashes.size() == texts.size(), "The output has the wrong size.");
  constexpr std::size_t kTypicalWords = 16;
  parallel_ranges(texts.size(), kTypicalWords, execution, [&](std::size_t begin, std::size_t end) {
    for (std::size_t row = begin; row < end; ++row) {
      const auto text = texts[row];
      std::uint64_t hash = mix(mix(hashes[row]) + text.size());
      std::uint64_t word = 0;
      std::size_t place = 0;
      for (; place + sizeof word <= text.size(); place += sizeof word) {
        std::memcpy(&word, &text[place], sizeof word);
        hash = mix(hash + word);
      }
      for (word = 0; place < text.size(); ++place) word = word << 8 | text[place];
      hashes[row] = mix(hash + word);
    }
  });
}

void gather_texts(const Texts& texts, std::span<const std::size_t> rows,
                  std::span<std::uint8_t> out) {
  for (const std::size_t row : rows) {
    const auto text = texts[row];
    require(text.size() <= out.size(), "The output has the wrong size.");
    std::copy(text.begin(), text.end(), out.begin());
    out = out.subspan(text.size());
  }
  require(out.empty(), "The output has the wrong size.");
}

RowReader::RowReader(const TokenSource& source, const StridedCells& cells,
                     std::optional<Texts> texts)
    : source_(&source),
      cells_(cells),
      texts_(texts),
      cell_hashes_(source.columns.size()),
      term_tokens_(source.terms.size()) {
  require(!texts || texts->size() == cells.rows, "The texts and the cells differ in length.");
  for (const auto& column : source.columns) {
    require(column.place < cells.columns, "The table lacks a column that a score reads.");
  }
  for (const auto& [first, second] : source.terms) {
    require(std::max(first, second) < source.columns.size(), "A term names an unknown column.");
  }
}

RowReader::Row RowReader::operator()(std::size_t row) {
  require(row < cells_.rows, "There is no such row.");
  std::uint64_t key = 0;
  for (std::size_t i = 0; i < cell_hashes_.size(); ++i) {
    const auto& column = source_->columns[i];
    key += cell_hashes_[i] = hash_of(cells_(row, column.place), column);
  }
  if (texts_) {
    const auto tokens = tokenizer_((*texts_)[row]);
    return {to_token(key + tokens[0]), tokens};
  }
  for (std::size_t i = 0; i < term_tokens_.size(); ++i) {
    const auto [first, second] = source_->terms[i];
    term_tokens_[i] = to_token(cell_hashes_[first] + cell_hashes_[second]);
  }
  return {to_token(key), term_tokens_};
}

Vocabulary::Vocabulary(std::span<const Token> tokens)
    : tokens_(tokens.begin(), tokens.end()),
      shift_(32 - static_cast<unsigned>(std::bit_width(tokens.size()))) {
  require(tokens.size() < std::size_t{1} << 31, "There are too many tokens.");
  require(std::adjacent_find(tokens_.begin(), tokens_.end(), std::greater_equal()) == tokens_.end(),
          "The tokens do not ascend.");
  bucket_starts_.resize(std::size_t{1} << (32 - shift_));
  for (const Token token : tokens_) ++bucket_starts_[std::uint64_t{token} >> shift_];
  std::exclusive_scan(bucket_starts_.begin(), bucket_starts_.end(), bucket_starts_.begin(), 0U);
  tokens_.resize(tokens.size() + kWindow, std::numeric_limits<Token>::max());
}

void Vocabulary::find(std::span<const Token> tokens, std::span<std::uint32_t> places) const {
  require(places.size() == tokens.size(), "The output has the wrong size.");
  const auto unknown = static_cast<std::uint32_t>(size());
  const Token* known = tokens_.data();
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    places[i] = bucket_starts_[std::uint64_t{tokens[i]} >> shift_];
    __builtin_prefetch(known + places[i]);
  }
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const Token token = tokens[i];
    std::size_t place = places[i];
    // Few buckets are longer than the window, so the CPU foresees every branch here.
    do {
      const Token* window = known + place;
      for (std::size_t step = 0; step < kWindow - 1; ++step) place += window[step] < token ? 1 : 0;
    } while (known[place] < token);
    const auto is_known = static_cast<std::uint32_t>(known[place] == token);
    places[i] = unknown + (static_cast<std::uint32_t>(place) - unknown) * is_known;
  }
}

}  // namespace nearvote
