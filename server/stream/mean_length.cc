#include "server/stream/mean_length.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kMeasuredSamples = 4096;

struct MeasuredFile {
  IdRange places;
  uint64_t bytes;
};

// Some samples, whose tokens times `scale` / `divisor` are their part of the whole source's.
struct Probe {
  std::vector<uint64_t> places;
  __uint128_t scale = 1;
  __uint128_t divisor = 1;
};

// Those with like samples lie together, so that even steps through them meet each kind in its proportion.
std::vector<MeasuredFile> FilesByBytesPerSample(const ResolvedView& view) {
  const std::vector<uint64_t> starts = view.dataset().FileStarts(view.samples(), {0, view.samples().size()});
  std::vector<MeasuredFile> files;
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    files.push_back({{starts[i], starts[i + 1] - starts[i]},
                     std::max<uint64_t>(1, view.dataset().FileBytesAt(view.samples(), starts[i]))});
  }
  std::ranges::stable_sort(files, {}, [](const MeasuredFile& file) { return file.bytes / file.places.count; });
  return files;
}

// Probes lie at even steps through the files' bytes, since tokens go with those far more closely than with samples.
// They take runs of neighbours, so that few units are read, and meet few compressed files, since each is expanded
// whole.
std::vector<Probe> FixedProbes(const ResolvedView& view) {
  constexpr uint64_t kLongestRun = 64;
  constexpr uint64_t kFewestProbes = 8;
  constexpr uint64_t kBytesToExpand = 256 << 20;
  const uint64_t samples = view.samples().size();
  if (samples <= kMeasuredSamples) {
    std::vector<uint64_t> all(samples);
    std::iota(all.begin(), all.end(), 0);
    return {{std::move(all)}};
  }
  const std::vector<MeasuredFile> files = FilesByBytesPerSample(view);
  uint64_t bytes = 0;
  for (const MeasuredFile& file : files) bytes += file.bytes;
  const uint64_t run = std::clamp<uint64_t>(samples / files.size(), 1, kLongestRun);
  uint64_t count = kMeasuredSamples / run;
  if (view.dataset().has_copies() && bytes > kBytesToExpand) {
    count = std::min(count, std::max(kFewestProbes, MultiplyDivide(kBytesToExpand, files.size(), bytes)));
  }

  std::vector<Probe> probes(count);
  auto file = files.begin();
  for (uint64_t i = 0, before = 0; i < count; ++i) {
    const uint64_t point = MultiplyDivide(bytes, 2 * i + 1, 2 * count);
    while (point >= before + file->bytes) before += (file++)->bytes;
    const IdRange places = file->places;
    const uint64_t first = MultiplyDivide(places.count, point - before, file->bytes);
    const uint64_t taken = std::min(places.count, kMeasuredSamples / count);
    probes[i] = {.scale = __uint128_t{places.count} * bytes, .divisor = __uint128_t{file->bytes} * taken * count};
    for (uint64_t j = 0; j < taken; ++j) {
      probes[i].places.push_back(places.first +
                                 (first + MultiplyDivide(j / run * run, places.count, taken) + j % run) % places.count);
    }
  }
  return probes;
}

// A sample that will be left out when its span is reached counts as empty.
absl::StatusOr<uint64_t> EstimateTokens(const EncodedSamples::Job& job, const Selection::Source& source) {
  const std::vector<Probe> probes = FixedProbes(*source.view);
  std::vector<uint64_t> ids;
  for (const Probe& probe : probes) {
    for (const uint64_t place : probe.places) ids.push_back(source.first_id + source.view->samples().IdAt(place));
  }
  SF_ASSIGN_OR_RETURN(const EncodedSamples encoded, EncodedSamples::Make(job, ids));
  std::vector<uint64_t> lengths(job.policy.fields().size());
  std::vector<Piece> scratch;
  uint64_t total = 0;
  auto id = ids.begin();
  for (const Probe& probe : probes) {
    uint64_t tokens = 0;
    for (const auto end = id + std::ssize(probe.places); id != end; ++id) {
      const bool is_kept = encoded.Measure(job.selection, job.policy, *id, lengths, scratch).ok() &&
                           job.policy.Keeps(*source.view, *id, lengths).value_or(true);
      tokens += is_kept ? job.policy.Taken(0, lengths[0]) : 0;
    }
    total += static_cast<uint64_t>((tokens * probe.scale + probe.divisor / 2) / probe.divisor);
  }
  if (total > 0) return total;
  return FailedPrecondition("the ", CountOf(ids.size(), "sample"),
                            " that it is measured by give no token; widen the length filters, or use --mix-by samples");
}

}  // namespace

absl::StatusOr<double> MeanLength(const EncodedSamples::Job& job, const Selection::Source& source) {
  const ResolvedView& view = *source.view;
  const std::array inputs = {view.Identity(), view.dataset().files_version(), job.policy.measure_hash()};
  const uint64_t key = StableHash().AddNumbers(inputs).value();
  SF_ASSIGN_OR_RETURN(const Table<uint64_t> tokens, view.dataset().memos().token_counts.Get(key, [&] {
    return view.dataset().CachedTable("tokens 2", key, [&](TableWriter<uint64_t>& table) {
      SF_ASSIGN_OR_RETURN(const uint64_t count, EstimateTokens(job, source));
      table.Add(count);
      return absl::OkStatus();
    });
  }));
  return static_cast<double>(tokens[0]) / static_cast<double>(view.samples().size());
}

}  // namespace shardfeed::server
