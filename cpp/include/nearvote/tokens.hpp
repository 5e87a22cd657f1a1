#pragma once

// Reading a row as tokens, which are hashes of the parts of its text or of its categories. Model
// files hold tokens, so they must stay the same on every machine and in every release.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "nearvote/execution.hpp"

namespace nearvote {

using Token = std::uint32_t;

// Tokens come from this many bytes at the start of a text.
inline constexpr std::size_t kMaxTextBytes = std::size_t{1} << 14;

// A borrowed column of texts in Arrow's layout. The bytes need not be valid UTF-8.
struct Texts {
  std::span<const std::uint8_t> utf8;
  std::span<const std::int64_t> starts;  // of each text, and then the end of the last

  std::size_t size() const { return starts.empty() ? 0 : starts.size() - 1; }
  // Throws std::invalid_argument if there is no such text, or it lies outside the bytes.
  std::span<const std::uint8_t> operator[](std::size_t row) const;
};

// Mixes each whole text into the hash of its row.
void hash_texts(const Texts& texts, std::span<std::uint64_t> hashes, const Execution& execution);

// Copies the texts of some rows into `out`, which must be as long as they are together.
void gather_texts(const Texts& texts, std::span<const std::size_t> rows,
                  std::span<std::uint8_t> out);

// A tokenizer finds a text's distinct words, pairs of neighbouring words, runs of four letters and
// punctuation marks, whatever their case. Each ideograph, kana or symbol counts as a word.
class Tokenizer {
 public:
  // The first token stands for the whole text. Runs of letters are odd, and all other tokens even.
  // The result lasts until the next call.
  std::span<const Token> operator()(std::span<const std::uint8_t> text);

 private:
  std::size_t drop_repeats(std::size_t count);

  std::vector<Token> tokens_;
  std::vector<Token> seen_;
};

// A borrowed table of float or double, with strides in bytes.
struct StridedCells {
  const std::byte* data = nullptr;
  std::size_t rows = 0, columns = 0;
  std::ptrdiff_t row_stride = 0, column_stride = 0;
  bool is_float = false;

  double operator()(std::size_t row, std::size_t column) const {
    const std::byte* cell = data + static_cast<std::ptrdiff_t>(row) * row_stride +
                            static_cast<std::ptrdiff_t>(column) * column_stride;
    const auto read = [cell](auto value) {
      std::memcpy(&value, cell, sizeof value);
      return static_cast<double>(value);
    };
    return is_float ? read(0.0F) : read(0.0);
  }
};

// A token source is the part of a table that one score reads: a text, or some terms. A row's key is
// a hash of that text and of the `columns`.
struct TokenSource {
  struct Column {
    std::size_t place = 0;
    bool is_date = false;  // it is then read by the day
  };

  std::vector<Column> columns;
  // A term gives one token, from two places in `columns`. They are equal for a category alone.
  std::vector<std::array<std::size_t, 2>> terms;
};

// A row reader is one thread's way through a source.
class RowReader {
 public:
  // With `texts` the terms are not read. Throws std::invalid_argument unless the parts agree.
  RowReader(const TokenSource& source, const StridedCells& cells, std::optional<Texts> texts);

  struct Row {
    Token key;
    std::span<const Token> tokens;  // until the next call
  };
  Row operator()(std::size_t row);

 private:
  const TokenSource* source_;
  StridedCells cells_;
  std::optional<Texts> texts_;
  Tokenizer tokenizer_;
  std::vector<std::uint64_t> cell_hashes_;
  std::vector<Token> term_tokens_;
};

// A vocabulary finds the place of a token among some in ascending order.
class Vocabulary {
 public:
  // Throws std::invalid_argument unless the tokens ascend.
  explicit Vocabulary(std::span<const Token> tokens);

  std::size_t size() const { return tokens_.size() - kWindow; }

  // An unknown token gets size(). Many at once are faster, since their waits for memory overlap.
  void find(std::span<const Token> tokens, std::span<std::uint32_t> places) const;

 private:
  static constexpr std::uint32_t kWindow = 4;

  std::vector<Token> tokens_;  // followed by a window of the greatest token
  // Tokens with the same leading bits share a bucket.
  std::vector<std::uint32_t> bucket_starts_;
  unsigned shift_;
};

}  // namespace nearvote
