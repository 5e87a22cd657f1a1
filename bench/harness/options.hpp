#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "nearvote/index.hpp"

namespace nearvote::bench {

inline constexpr std::string_view kUsage =
    R"(Times build, selection, search and vote for every combination, and checks the answers.

  --n 100000          training rows
  --d 3,16            columns
  --k 1,15,200        neighbours
  --threads 1,2       default: one, and all
  --simd avx2,avx512  or baseline; default: all that this CPU runs
  --algorithm auto    or kd_tree, brute
  --queries 10000
  --learned           times a learned metric's embedding, a training step and the binned vote
  --bins 1024         the most bins of that vote, which ignores --simd
  --json              in place of the table
)";

struct Options {
  std::vector<std::size_t> rows = {100'000};
  std::vector<std::size_t> columns = {3, 16};
  std::vector<std::size_t> ks = {1, 15, 200};
  std::vector<std::size_t> bins = {1024};
  std::vector<std::size_t> threads;
  std::vector<SimdLevel> levels;
  std::vector<Algorithm> algorithms = {Algorithm::automatic};
  std::size_t queries = 10'000;
  bool learned = false;
  bool json = false;
  bool help = false;
};

std::string_view name_of(Algorithm algorithm);

// Throws std::invalid_argument, naming the argument.
Options parse_options(std::span<char* const> arguments);

}  // namespace nearvote::bench
