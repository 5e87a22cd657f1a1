#include <cstdio>
#include <nearvote/electorate.hpp>
#include <nearvote/vote.hpp>
#include <vector>

int main() {
  const std::vector<double> rows{0, 0, 0, 1, 5, 5, 5, 6};
  const std::vector<std::int32_t> labels{0, 0, 1, 1};
  const nearvote::Index index(nearvote::Matrix(rows.data(), 4, 2));
  const nearvote::Electorate voters(index, {.class_count = 2, .labels = labels});

  const std::vector<double> queries{1, 1, 4, 4};
  const nearvote::QueryBatch batch(voters, nearvote::Matrix(queries.data(), 2, 2));
  const nearvote::Rule rule(std::vector<double>{3, 2, 1});  // the weights of ranks 1 to 3
  std::vector<std::int32_t> classes(2);
  nearvote::predict_classes(batch, rule, {}, classes);
  std::printf("classes: %d %d\n", classes[0], classes[1]);
}
