#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>
#include <stdexcept>
#include <string_view>

#include "check.hpp"
#include "nearvote/derived_columns.hpp"
#include "nearvote/token_weights.hpp"
#include "samples.hpp"

namespace nearvote::test {
namespace {

std::vector<Token> tokens_of(std::string_view text) {
  const std::vector<std::uint8_t> bytes(text.begin(), text.end());
  Tokenizer tokenizer;
  const auto tokens = tokenizer(bytes);
  return {tokens.begin(), tokens.end()};
}

std::size_t shared_tokens(std::string_view first, std::string_view second) {
  const std::vector<Token> ours = tokens_of(first);
  const std::vector<Token> theirs = tokens_of(second);
  return static_cast<std::size_t>(std::ranges::count_if(
      ours, [&](Token token) { return std::ranges::count(theirs, token) > 0; }));
}

TEST(text_gives_its_words_pairs_runs_and_marks_once) {
  // The whole; two words; three pairs, with the start and the end; " red", "red "; the mark.
  CHECK(tokens_of("a red!").size() == 1 + 2 + 3 + 2 + 1);
  CHECK(tokens_of("red red red").size() == 1 + 1 + 3 + 2);
  CHECK(tokens_of("").size() == 1);
  CHECK(shared_tokens("walked", "walking") == 2);       // " wal" and "walk"
  CHECK(shared_tokens("我爱北京啊", "在北京住") == 3);  // two ideographs, and their pair
}

TEST(text_is_read_alike_in_any_case_width_and_spacing) {
  CHECK(tokens_of(" Été\tŁÓDŹ\u00A0МОСКВА  ΟΔΟΣ Ａ1 ") == tokens_of("été łódź москва οδος a1"));
  CHECK(tokens_of("dog bites man")[0] != tokens_of("man bites dog")[0]);
}

TEST(text_and_category_tokens_are_those_that_model_files_hold) {
  CHECK(tokens_of("Café 北?") == std::vector<Token>{3253418672, 1506508017, 4208070033, 444751405,
                                                    4101935296, 1022359572, 4084697630, 291720094,
                                                    1794461610, 212886006});
  const std::array<double, 2> row{3, 1e9};
  const TokenSource source{{{0, false}, {1, true}}, {{0, 0}, {0, 1}}};
  RowReader reader(source, {std::as_bytes(std::span(row)).data(), 1, 2, 0, sizeof(double)}, {});
  const auto [key, tokens] = reader(0);
  CHECK(std::vector<Token>{key, tokens[0], tokens[1]} ==
        std::vector<Token>{1117700219, 4257000071, 1117700219});
}

TEST(text_of_any_bytes_gives_distinct_tokens) {
  Random random(1);
  for (const std::size_t length : {std::size_t{1}, std::size_t{3}, 2 * kMaxTextBytes}) {
    for (int trial = 0; trial < 20; ++trial) {
      std::string text(length, ' ');
      for (char& byte : text) {
        byte = trial % 2 == 0 ? static_cast<char>(random.below(256)) : "ab!"[random.below(3)];
      }
      const std::vector<Token> tokens = tokens_of(text);
      CHECK(std::set(tokens.begin(), tokens.end()).size() == tokens.size());
      CHECK(tokens == tokens_of(text.substr(0, kMaxTextBytes)));
    }
  }
}

TEST(text_outside_its_bytes_is_refused) {
  const std::vector<std::uint8_t> bytes(4);
  const std::vector<std::int64_t> starts{-1, 3, 2, 5};
  const Texts texts{bytes, starts};
  for (std::size_t row = 0; row < 4; ++row) CHECK_THROWS(std::invalid_argument, texts[row]);
}

TEST(text_vocabulary_finds_what_a_linear_search_finds) {
  Random random(2);
  constexpr Token kGreatest = std::numeric_limits<Token>::max();
  for (const std::size_t count : {0, 1, 300}) {
    std::set<Token> drawn;
    std::vector<Token> asked{0, kGreatest};
    for (Token i = 0; i < count; ++i) {  // a third crowd into the first bucket, and into the last
      const Token token = i % 3 == 0 ? kGreatest - i : i % 3 == 1 ? i : random.below(kGreatest);
      drawn.insert(token);
      asked.insert(asked.end(), {token, token + 1});
    }
    const std::vector<Token> known(drawn.begin(), drawn.end());
    std::vector<std::uint32_t> places(asked.size());
    Vocabulary(known).find(asked, places);
    for (std::size_t i = 0; i < asked.size(); ++i) {
      CHECK(places[i] == std::ranges::find(known, asked[i]) - known.begin());
    }
  }
  CHECK_THROWS(std::invalid_argument, Vocabulary(std::vector<Token>{2, 2}));
}

TEST(text_scores_are_sums_of_weights_unless_the_row_is_known) {
  constexpr std::size_t kWidth = 19;
  const std::string_view both = "redred hat";
  const std::vector<std::uint8_t> bytes(both.begin(), both.end());
  const std::vector<std::int64_t> starts{0, 3, 10};
  const Texts texts{bytes, starts};
  const StridedCells cells{.rows = 2};
  std::vector<Token> tokens = tokens_of("red");
  std::ranges::sort(tokens);
  std::vector<std::int8_t> values(tokens.size() * kWidth);
  std::vector<std::int8_t> known(kWidth, 7);
  std::iota(values.begin(), values.end(), std::int8_t{-60});
  const std::vector<double> units(kWidth, 0.5);
  const TokenSource source;
  const std::vector<Token> keys{RowReader(source, cells, texts)(0).key};
  const DerivedColumns derived(
      {}, {},
      {std::make_shared<Scorer>(Scorer{source, 0, {tokens, values, units}, {keys, known, units}})});
  std::vector<double> out(2 * derived.count());
  derived.derive(cells, {{0, texts}}, out, {});

  const std::vector<Token> asked = tokens_of("red hat");
  for (std::size_t column = 0; column < kWidth; ++column) {
    double sum = 0;
    for (std::size_t place = 0; place < tokens.size(); ++place) {
      if (std::ranges::count(asked, tokens[place]) > 0) sum += values[place * kWidth + column];
    }
    CHECK(out[column] == 3.5);
    CHECK_NEAR(out[derived.count() + column], sum / 2 / std::sqrt(asked.size()), 1e-12);
  }
  CHECK(tokens[static_cast<std::size_t>(out[kWidth + 1])] == tokens_of("red")[0]);
  CHECK(out[derived.count() + kWidth] == static_cast<double>(asked.size()));
  CHECK(out.back() == -1);
  CHECK_THROWS(std::invalid_argument, derived.derive(cells, {}, out, {}));
}

TEST(text_scores_of_the_two_leading_classes_are_stretched) {
  const TokenSource source{{{0, false}}, {{0, 0}}};
  const double cell = 1;
  const StridedCells cells{std::as_bytes(std::span(&cell, 1)).data(), 1, 1};
  const std::vector<Token> keys{RowReader(source, cells, {})(0).key};
  const std::vector<std::int8_t> values{1, 5, -3, 2};
  const std::vector<double> units(4, 1);
  const Scorer scorer{source, {}, {{}, {}, units}, {keys, values, units}, 10};
  std::vector<double> out(4);
  DerivedColumns({}, {}, {std::make_shared<Scorer>(scorer)}).derive(cells, {}, out, {});
  CHECK(out == std::vector<double>{1, 45, -3, 12});
}

// Where each row has one token, ridge regression gives that token's shrunken mean.
TEST(text_weights_are_those_of_a_ridge_regression_without_each_fold) {
  constexpr std::size_t kRows = 200;
  constexpr std::size_t kTokens = 40;
  constexpr float kPenalty = 200;  // so great that a few passes converge
  Random random(3);
  std::vector<std::size_t> starts(kRows + 1);
  std::iota(starts.begin(), starts.end(), 0);
  std::vector<std::uint32_t> places;
  std::vector<std::uint8_t> folds;
  std::vector<float> masses;
  std::vector<float> targets;
  for (std::size_t row = 0; row < kRows; ++row) {
    places.push_back(random.below(kTokens));
    folds.push_back(random.below(kScoreFolds + 1));
    masses.push_back(static_cast<float>(1 + random.uniform()));
    targets.push_back(static_cast<float>(random.uniform() - 0.5));
  }
  const std::vector<float> ones(kRows, 1);
  const std::vector<float> twos(kTokens, 2);
  const std::vector<float> penalties{kPenalty};
  std::vector<float> weights(kTokens);
  std::vector<float> scores(kRows);
  fit_token_weights({starts, places, ones, twos, masses, folds, targets, false, penalties}, weights,
                    scores, {});
  const auto expected = [&](std::uint32_t token, std::size_t fold) {
    double sum = 0;
    double mass = kPenalty / 4;
    for (std::size_t row = 0; row < kRows; ++row) {
      if (places[row] != token || (folds[row] == fold && fold < kScoreFolds)) continue;
      sum += masses[row] * targets[row];
      mass += masses[row];
    }
    return sum / mass;
  };
  for (std::size_t row = 0; row < kRows; ++row) {
    CHECK_NEAR(weights[places[row]], expected(places[row], kScoreFolds), 1e-4);
    CHECK_NEAR(scores[row], expected(places[row], folds[row]), 1e-4);
  }
}

}  // namespace
}  // namespace nearvote::test
