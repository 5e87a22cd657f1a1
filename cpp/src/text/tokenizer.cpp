#include <algorithm>
#include <bit>

#include "nearvote/tokens.hpp"
#include "text/mix.hpp"

namespace nearvote {
namespace {

// A mark ends a word and is a token itself. A word of one character needs no space around it.
enum class Role : std::uint8_t { kSpace, kMark, kLetter, kWord };

struct Character {
  char32_t code;  // in lower case
  Role role;
};

constexpr char32_t kAsciiEnd = 0x80;
constexpr std::array<Character, kAsciiEnd> kAscii = [] {
  std::array<Character, kAsciiEnd> table{};
  for (char32_t code = 0; code < kAsciiEnd; ++code) {
    const char32_t lower = code >= 'A' && code <= 'Z' ? code + ('a' - 'A') : code;
    const bool is_letter = (lower >= 'a' && lower <= 'z') || (lower >= '0' && lower <= '9');
    table[code] = {lower, is_letter ? Role::kLetter : code > ' ' ? Role::kMark : Role::kSpace};
  }
  return table;
}();

// The capitals from `first` to `last`, at every `step`, lie `shift` below their small letters.
struct Capitals {
  char32_t first, last, step, shift;
};
// Latin, Greek, Cyrillic and Armenian, in ascending order.
constexpr auto kCapitals = std::to_array<Capitals>({{0xC0, 0xD6, 1, 32},
                                                    {0xD8, 0xDE, 1, 32},
                                                    {0x100, 0x136, 2, 1},
                                                    {0x139, 0x147, 2, 1},
                                                    {0x14A, 0x176, 2, 1},
                                                    {0x179, 0x17D, 2, 1},
                                                    {0x391, 0x3AB, 1, 32},
                                                    {0x3C2, 0x3C2, 1, 1},  // the final sigma
                                                    {0x400, 0x40F, 1, 80},
                                                    {0x410, 0x42F, 1, 32},
                                                    {0x531, 0x556, 1, 48},
                                                    {0x1E00, 0x1EFE, 2, 1}});

// From `first` up to the next block, characters have this role.
struct Block {
  char32_t first;
  Role role;
};
constexpr auto kBlocks = std::to_array<Block>({
    {0x80, Role::kSpace},     // controls, and the space that does not break
    {0xA1, Role::kMark},      // Latin punctuation
    {0xC0, Role::kLetter},    // most alphabets
    {0x60C, Role::kMark},     // Arabic punctuation
    {0x620, Role::kLetter},   // Arabic and Indic scripts
    {0x964, Role::kMark},     // the Indic full stops
    {0x966, Role::kLetter},   // with Thai, which is read by its runs of letters
    {0x2000, Role::kSpace},   // spaces of various widths
    {0x2010, Role::kMark},    // dashes, quotation marks and currencies
    {0x2100, Role::kWord},    // symbols
    {0x2C00, Role::kLetter},  // further alphabets
    {0x3000, Role::kSpace},   // the ideographic space
    {0x3001, Role::kMark},    // ideographic punctuation
    {0x3040, Role::kWord},    // kana, ideographs and Hangul syllables
    {0xFB00, Role::kLetter},  // ligatures
    {0xFF5F, Role::kWord},    // narrow kana, emoji and rare ideographs
});

Character beyond_ascii(char32_t code) {
  constexpr char32_t kFirstWide = 0xFF01;
  constexpr char32_t kLastWide = 0xFF5E;  // wide forms of '!' to '~'
  if (code >= kFirstWide && code <= kLastWide) return kAscii[code - kFirstWide + '!'];
  for (const auto& [first, last, step, shift] : kCapitals) {
    if (code < first) break;
    if (code <= last && (code - first) % step == 0) return {code + shift, Role::kLetter};
  }
  Role role = Role::kSpace;
  for (const Block& block : kBlocks) role = code >= block.first ? block.role : role;
  return {code, role};
}

// Reads the character at `place`, and moves on. Bytes that are no UTF-8 give some character too.
Character next_character(std::span<const std::uint8_t> text, std::size_t& place) {
  const std::uint8_t lead = text[place++];
  if (lead < kAsciiEnd) return kAscii[lead];
  const int length = std::min(std::countl_one(lead), 4);
  char32_t code = lead & (0x7FU >> length);
  for (int read = 1; read < length && place < text.size() && text[place] >> 6 == 2; ++read) {
    code = code << 6 | (text[place++] & 0x3FU);
  }
  return beyond_ascii(code);
}

// Writes the tokens of one word after another.
class WordWriter {
 public:
  explicit WordWriter(Token* out) : out_(out) {}

  void add_letter(char32_t code) {
    word_ = (word_ + code) * kGolden;
    extend_run(code);
  }

  void end_word() {
    if (length_ == 0) return;
    extend_run(' ');
    add_word(word_);
    word_ = length_ = 0;
    run_ = ' ';
  }

  void add_word(std::uint64_t word) {
    add_mark(word);
    add_mark(mix(previous_word_) + word);
    previous_word_ = word;
  }

  void add_mark(std::uint64_t mark) { *out_++ = to_token(mark) & ~Token{1}; }

  // Pairs the last word with the end of the text, as the first is paired with its start.
  Token* finish() {
    end_word();
    if (previous_word_ != 0) add_mark(mix(previous_word_));
    return out_;
  }

 private:
  // The run holds the last four characters in 16 bits each, with a space at either end of a word.
  void extend_run(char32_t code) {
    run_ = run_ << 16 | static_cast<std::uint16_t>(code);
    *out_ = to_token(run_) | 1;
    out_ += ++length_ >= 3 ? 1 : 0;
  }

  Token* out_;
  std::uint64_t word_ = 0, previous_word_ = 0, run_ = ' ', length_ = 0;
};

}  // namespace

std::span<const Token> Tokenizer::operator()(std::span<const std::uint8_t> text) {
  text = text.first(std::min(text.size(), kMaxTextBytes));
  tokens_.resize(std::max(tokens_.size(), 2 * text.size() + 3));  // a byte gives at most two
  WordWriter writer(&tokens_[1]);
  for (std::size_t place = 0; place < text.size();) {
    const auto [code, role] = next_character(text, place);
    if (role == Role::kLetter) {
      writer.add_letter(code);
      continue;
    }
    writer.end_word();
    if (role == Role::kWord) writer.add_word(code * kGolden);
    if (role == Role::kMark) writer.add_mark(code);
  }
  return {tokens_.data(), drop_repeats(static_cast<std::size_t>(writer.finish() - tokens_.data()))};
}

// Keeps the distinct tokens from the second on, and makes the first one of their sum.
std::size_t Tokenizer::drop_repeats(std::size_t count) {
  constexpr std::size_t kSlotsPerToken = 8;  // so that a slot is seldom taken by another token
  seen_.assign(std::bit_ceil(kSlotsPerToken * count), 0);
  const std::size_t mask = seen_.size() - 1;
  std::size_t kept = 1;
  std::uint64_t sum = 0;
  for (std::size_t i = 1; i < count; ++i) {
    const Token token = tokens_[i];
    std::size_t slot = (token >> 1) & mask;
    while (std::min(seen_[slot], seen_[slot] ^ token) != 0) slot = (slot + 1) & mask;
    tokens_[kept] = token;
    kept += seen_[slot] != token ? 1 : 0;
    seen_[slot] = token;
    sum += token;
  }
  tokens_[0] = to_token(sum) & ~Token{1};
  return kept;
}

}  // namespace nearvote
