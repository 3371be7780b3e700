#ifndef SHARDFEED_SERVER_BASE_HISTOGRAM_H_
#define SHARDFEED_SERVER_BASE_HISTOGRAM_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace shardfeed::server {

// How long something has taken, each time. Thread-safe.
struct Histogram {
  static constexpr std::array kBounds = {0.0001, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0};

  void Add(std::chrono::duration<double> took) {
    ++counts[std::lower_bound(kBounds.begin(), kBounds.end(), took.count()) - kBounds.begin()];
    seconds += took.count();
  }

  // By the first bound that the seconds are within, and the slower ones last.
  std::array<std::atomic<uint64_t>, kBounds.size() + 1> counts{};
  std::atomic<double> seconds = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_HISTOGRAM_H_
