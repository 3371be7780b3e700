#ifndef SHARDFEED_SERVER_DATASET_SUBSET_SCALARS_H_
#define SHARDFEED_SERVER_DATASET_SUBSET_SCALARS_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/arithmetic.h"
#include "server/base/thread_pool.h"
#include "server/dataset/field/field.h"
#include "server/dataset/sample_set.h"
#include "server/format/values.h"

namespace shardfeed::server {

// One number or one text for each of some samples.
struct Scalars {
  // Equal for equal values, whatever their type of number. Subsets and so states depend on it.
  uint64_t KeyAt(size_t i) const;

  std::vector<long double> numbers;  // They hold every 64-bit integer exactly.
  std::vector<std::string> texts;
};

// Fails unless each of the samples has one such value in the field.
absl::Status CheckScalar(const Field& field, const SampleSet& samples);

// Equal only where the same id has the same value.
uint64_t ScalarIdentity(const Field& field, const SampleSet& samples);

// Reads such a field for ids that rise, and so each unit once. One thread at a time.
class ScalarReader {
 public:
  // It reads no id from `end` on.
  ScalarReader(const Field& field, const Layout& layout, uint64_t end, bool unpacks = false)
      : field_(field), layout_(layout), end_(end), unpacks_(unpacks || field.unpack) {}

  absl::Status Read(std::span<const IdRange> ids, Scalars& out);

 private:
  absl::Status Load(uint64_t id);
  absl::Status Append(uint64_t first, uint64_t count, Scalars& out);

  const Field& field_;
  const Layout& layout_;
  const uint64_t end_;
  const bool unpacks_;
  const Column* column_ = nullptr;
  IdRange held_;
  Run rows_;  // One, if all those ids share it.
  Values values_;
  Buffer stored_;
  Buffer widened_;
};

// Cuts a range into parts for `make`, which runs on several threads, and gives their results to `take` in order. Few
// are held at a time.
template <typename T>
absl::Status ScanInParts(ThreadPool& threads, IdRange all, absl::FunctionRef<absl::Status(IdRange, T&)> make,
                         absl::FunctionRef<absl::Status(T&)> take) {
  constexpr uint64_t kPart = 1 << 20;
  const uint64_t at_once = std::min<uint64_t>(8, threads.size() + 1);
  for (uint64_t first = all.first; first < all.end(); first += at_once * kPart) {
    std::vector<T> results(std::min(at_once, DivideRoundingUp(all.end() - first, kPart)));
    absl::Status status = threads.ForEach(results.size(), [&](size_t i) {
      return make({first + i * kPart, std::min(kPart, all.end() - first - i * kPart)}, results[i]);
    });
    for (size_t i = 0; i < results.size() && status.ok(); ++i) status = take(results[i]);
    if (!status.ok()) return status;
  }
  return absl::OkStatus();
}

// How many values to read at a time. Texts may be long.
inline uint64_t ScalarsAtOnce(const Field& field) {
  constexpr uint64_t kBytes = 1 << 20;
  return std::clamp<uint64_t>(kBytes / std::max<uint64_t>(1, field.mean_length), 1, 4096);
}

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_SUBSET_SCALARS_H_
