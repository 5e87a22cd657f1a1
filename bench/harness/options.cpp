#include "options.hpp"

#include <algorithm>
#include <charconv>
#include <sstream>
#include <stdexcept>
#include <string>

namespace nearvote::bench {
namespace {

template <class Parse>
auto parse_list(const std::string& text, Parse parse) {
  std::vector<decltype(parse(text))> values;
  std::istringstream stream(text + ",");
  for (std::string word; std::getline(stream, word, ',');) values.push_back(parse(word));
  return values;
}

std::size_t parse_count(const std::string& word) {
  std::size_t count = 0;
  const char* end = word.data() + word.size();
  if (std::from_chars(word.data(), end, count).ptr != end || count == 0) {
    throw std::invalid_argument("'" + word + "' is not a positive whole number");
  }
  return count;
}

template <class Choice>
std::vector<Choice> parse_choices(const std::string& text, const std::vector<Choice>& choices) {
  return parse_list(text, [&](const std::string& word) {
    for (const Choice choice : choices) {
      if (name_of(choice) == word) return choice;
    }
    throw std::invalid_argument("'" + word + "' is unknown, or not available on this CPU");
  });
}

}  // namespace

std::string_view name_of(Algorithm algorithm) {
  if (algorithm == Algorithm::automatic) return "auto";
  return algorithm == Algorithm::kd_tree ? "kd_tree" : "brute";
}

Options parse_options(std::span<char* const> arguments) {
  std::vector levels{SimdLevel::baseline, SimdLevel::avx2, SimdLevel::avx512};
  std::erase_if(levels, [](SimdLevel level) { return level > best_simd_level(); });
  Options options{.threads = {1}, .levels = levels};
  if (available_threads() > 1) options.threads.push_back(available_threads());

  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string flag = arguments[i];
    const auto value = [&]() -> std::string {
      if (++i == arguments.size()) throw std::invalid_argument(flag + " needs a value");
      return arguments[i];
    };
    if (flag == "--n") {
      options.rows = parse_list(value(), parse_count);
    } else if (flag == "--d") {
      options.columns = parse_list(value(), parse_count);
    } else if (flag == "--k") {
      options.ks = parse_list(value(), parse_count);
    } else if (flag == "--bins") {
      options.bins = parse_list(value(), parse_count);
    } else if (flag == "--threads") {
      options.threads = parse_list(value(), parse_count);
    } else if (flag == "--simd") {
      options.levels = parse_choices(value(), levels);
    } else if (flag == "--algorithm") {
      options.algorithms = parse_choices<Algorithm>(
          value(), {Algorithm::automatic, Algorithm::kd_tree, Algorithm::brute});
    } else if (flag == "--queries") {
      options.queries = parse_count(value());
    } else if (flag == "--learned") {
      options.learned = true;
    } else if (flag == "--json") {
      options.json = true;
    } else if (flag == "--help") {
      options.help = true;
    } else {
      throw std::invalid_argument("unknown option " + flag);
    }
  }
  if (std::ranges::max(options.ks) > std::ranges::min(options.rows)) {
    throw std::invalid_argument("no --k may exceed an --n");
  }
  return options;
}

}  // namespace nearvote::bench
