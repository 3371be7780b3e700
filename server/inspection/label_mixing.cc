#include "server/inspection/label_mixing.h"

#include <array>
#include <atomic>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "common/text.h"
#include "server/dataset/subset/scalars.h"
#include "server/plan/epoch_order.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kMeasuredBatches = 4;
constexpr uint64_t kMeasuredBatchSize = 256;
constexpr double kWellMixed = 0.75;  // Of a full shuffle's values. Pools of 512 blocks reach it with any label.

bool IsNamedAsLabel(const Field& field) {
  constexpr std::array kWords = {"category", "class", "classes", "cls", "label", "labels", "target", "targets", "y"};
  const std::vector<std::string> words = absl::StrSplit(absl::AsciiStrToLower(field.name), absl::ByAnyChar("_-./ "));
  return std::ranges::find_first_of(words, kWords) != words.end();
}

const Field* FindLabel(const Dataset& dataset, const SampleSet& samples) {
  const auto found = std::ranges::find_if(
      dataset.fields(), [&](const Field& field) { return IsNamedAsLabel(field) && CheckScalar(field, samples).ok(); });
  return found == dataset.fields().end() ? nullptr : &*found;
}

// The mean over batches that lie evenly apart in the first epoch.
absl::StatusOr<double> ValuesInABatch(const Dataset& dataset, const SampleSet& samples, const Field& label,
                                      const ShuffleSettings& settings) {
  const OrderSpec spec{{0, samples.size()}, 0, settings.Normalized()};
  const Blocks blocks(samples.Segments(spec.settings.shuffle_bytes), spec.range, spec.settings.shuffle_bytes);
  const EpochOrder order(spec, blocks, 0, dataset.cache());
  std::atomic<uint64_t> total = 0;
  SF_RETURN_IF_ERROR(dataset.threads().ForEach(kMeasuredBatches, [&](size_t batch) {
    EpochOrder::Reader positions(order);
    const uint64_t first = samples.size() / kMeasuredBatches * batch;
    std::set<uint64_t> ids;
    for (uint64_t i = 0; i < kMeasuredBatchSize; ++i) ids.insert(samples.IdAt(positions.IdAt(first + i)));

    ScalarReader reader(label, samples.layout(), *ids.rbegin() + 1);
    Scalars value;
    std::set<uint64_t> keys;
    for (const uint64_t id : ids) {
      const IdRange one{id, 1};
      SF_RETURN_IF_ERROR(reader.Read({&one, 1}, value));
      keys.insert(value.KeyAt(0));
    }
    total += keys.size();
    return absl::OkStatus();
  }));
  return static_cast<double>(total) / kMeasuredBatches;
}

}  // namespace

absl::StatusOr<std::optional<std::string>> DescribeLabelMixing(const Dataset& dataset) {
  ShuffleSettings settings = dataset.config().shuffle;
  const uint64_t whole = dataset.decoded_bytes();
  if (settings.shuffle != Shuffle::kBlock || whole <= settings.shuffle_bytes) return std::nullopt;
  if (dataset.prefetch_room() > 0 || dataset.has_copies()) return std::nullopt;
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<const SampleSet> samples, dataset.Samples("", {}));
  const Field* const label = FindLabel(dataset, *samples);
  if (label == nullptr || samples->size() < kMeasuredBatches * kMeasuredBatchSize) return std::nullopt;

  SF_ASSIGN_OR_RETURN(const double best, ValuesInABatch(dataset, *samples, *label, {Shuffle::kGlobal}));
  SF_ASSIGN_OR_RETURN(double held, ValuesInABatch(dataset, *samples, *label, settings));
  const std::string measured =
      absl::StrCat("batch of ", kMeasuredBatchSize, " holds about ", CountOf(std::lround(held), "value"), " of ",
                   Quoted(label->name), ", against ", std::lround(best), " under a full shuffle");
  if (held >= kWellMixed * best) return "A " + measured;
  while (held < kWellMixed * best && settings.shuffle_bytes < whole) {
    settings.shuffle_bytes *= 2;
    SF_ASSIGN_OR_RETURN(held, ValuesInABatch(dataset, *samples, *label, settings));
  }
  return absl::StrCat("Warning: the files are sorted, so a ", measured, "; set shuffle_bytes to ",
                      SizeSetting(settings.shuffle_bytes), " or more");
}

}  // namespace shardfeed::server
