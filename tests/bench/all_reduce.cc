// Times the all-reduce of a list of gradients, fused and one by one, under `shardfeed launch`.
//
//   all_reduce SIZES_FILE REPEATS
#include <algorithm>
#include <fstream>
#include <iostream>
#include <iterator>

#include "tests/client/collective/sides/side.h"

namespace shardfeed {
namespace {

void Check(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

// The median, after one that warms up.
double Seconds(const std::vector<size_t>& sizes, int repeats, bool fuses) {
  GroupOptions options{.job = "all-reduce"};
  if (!fuses) options.fusion_bytes = 4096;
  Group group = side::Join(options).value();
  std::vector<side::Values<float>> gradients;
  std::vector<Array> arrays;
  arrays.reserve(sizes.size());
  for (const size_t size : sizes) {
    arrays.push_back(gradients.emplace_back(std::vector(size, static_cast<float>(group.rank()))).array());
  }
  const auto ranks = static_cast<double>(group.world_size());
  std::vector<double> times;
  for (int repeat = 0; repeat <= repeats; ++repeat) {
    Check(group.Barrier(side::Stream()));
    const auto start = std::chrono::steady_clock::now();
    for (size_t i = 0, step = fuses ? arrays.size() : 1; i < arrays.size(); i += step) {
      Check(group.AllReduceAndRescale({&arrays[i], step}, ranks, side::Stream()));
    }
    Check(group.Barrier(side::Stream()));
    if (repeat > 0) times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  for (const side::Values<float>& gradient : gradients) {
    if (std::abs(gradient.Read().back() - (ranks - 1) / 2) > 1e-3) throw std::runtime_error("a mean is wrong");
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

}  // namespace
}  // namespace shardfeed

int main(int argc, char** argv) {
  try {
    std::ifstream file(argc == 3 ? argv[1] : "");
    const std::vector<size_t> sizes(std::istream_iterator<size_t>{file}, {});
    if (sizes.empty()) throw std::runtime_error("give a file of sizes, and the repeats");
    const double fused = shardfeed::Seconds(sizes, std::stoi(argv[2]), true);
    const double alone = shardfeed::Seconds(sizes, std::stoi(argv[2]), false);
    std::cout << R"({"fused": )" << fused << R"(, "one by one": )" << alone << "}\n";
  } catch (const std::exception& error) {
    std::cerr << "all_reduce: " << error.what() << "\n";
    return 1;
  }
}
