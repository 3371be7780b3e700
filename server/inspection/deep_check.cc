#include "server/inspection/deep_check.h"

#include <algorithm>
#include <iostream>
#include <optional>

#include "common/status.h"
#include "common/text.h"
#include "server/base/log.h"
#include "server/inspection/catalog_report.h"
#include "server/stream/feed.h"

namespace shardfeed::server {
namespace {

// Prints a line for each run of bad samples that have one cause.
class BadSamplePrinter : public Sink {
 public:
  explicit BadSamplePrinter(const Selection& selection) : selection_(selection) {}

  uint64_t count() const { return count_; }

  bool IsOpen() override { return true; }
  bool Start(const StreamStart& /*start*/) override { return true; }
  bool Warn(const std::string& /*text*/) override { return true; }

  bool Send(const ReadyBatch& batch) override {
    for (const BadSample& sample : batch.bad) {
      if (first_ && (sample.id != first_->id + run_ || sample.fault != first_->fault)) Flush();
      if (!first_) first_ = sample;
      ++run_;
      ++count_;
    }
    if (progress_.Allows(RateLimit::Clock::now()) && batch.step.number > 0) {
      LogInfo(absl::StrCat(selection_.Subject(), ": read ", 100 * batch.step.number / batch.step.steps_in_epoch, "%"));
    }
    return true;
  }

  void Flush() {
    if (!first_) return;
    std::cout << selection_.Subject() << ": " << CountOf(std::exchange(run_, 0), "bad sample") << " from "
              << Printable(DescribeBadSample(selection_, *std::exchange(first_, std::nullopt))) << "\n";
  }

 private:
  const Selection& selection_;
  std::optional<BadSample> first_;
  uint64_t run_ = 0;
  uint64_t count_ = 0;
  RateLimit progress_{1, std::chrono::seconds(10)};
};

void PrintBadLines(const Selection& selection) {
  for (const Shard* file : selection.lead().dataset().files_with_bad_lines()) {
    const std::string place = absl::StrCat(selection.Subject(), ": ", Printable(file->name()), ":");
    const auto& [count, first] = *file->bad_lines();
    for (const BadLines::Line& line : first) std::cout << place << line.number << ": " << Printable(line.cause) << "\n";
    if (count > first.size()) std::cout << place << " " << CountOf(count - first.size(), "more bad line") << "\n";
  }
}

// Returns whether nothing is bad.
absl::StatusOr<bool> ReadEverything(Feed& feed, const std::shared_ptr<const Dataset>& dataset) {
  constexpr uint64_t kBatchBytes = 1 << 20;
  StreamRequest request{.dataset = dataset->config().name,
                        .view = PlainestView(*dataset),
                        .order = {.shuffle = Shuffle::kNone},
                        .max_bad_samples = kSaturated};
  SF_ASSIGN_OR_RETURN(const Selection selection, feed.catalog().Select(request.dataset, request.view, {}, {},
                                                                       [](const std::string&) { return false; }));
  PrintBadLines(selection);
  const uint64_t fitting =
      MultiplyDivide(kBatchBytes, selection.samples(), std::max<uint64_t>(1, dataset->decoded_bytes()));
  request.sharding.batch_size = std::clamp<uint64_t>(fitting, 1, 1024);
  BadSamplePrinter printer(selection);
  const absl::Status status = selection.samples() == 0 ? absl::OkStatus() : feed.Stream(request, printer);
  printer.Flush();
  SF_RETURN_IF_ERROR(status);
  std::cout << selection.Subject() << ": read " << CountOf(selection.samples(), "sample") << ", with "
            << CountOf(printer.count(), "bad sample") << " and " << CountOf(dataset->lines_left_out(), "bad line")
            << std::endl;
  return printer.count() + dataset->lines_left_out() == 0;
}

}  // namespace

bool PrintDeepCheck(const Config& config, const Catalog& catalog, Indexing& indexing) {
  const size_t cores = config.server.Threads();
  MemoryBudget budget(config.server.Memory());
  UnitCache cache(budget, cores);
  Registry registry;
  Shares shares(cores, [] { return false; });
  shares.SetLimits(LimitsOf(config.limits, config.server));
  Feed feed({budget, cache, indexing.threads, indexing.helpers}, catalog, registry, shares);
  bool all_are_sound = true;
  for (const Catalog::Listing& listing : catalog.List()) {
    if (!listing.result->ok()) continue;
    const absl::StatusOr<bool> is_sound = ReadEverything(feed, **listing.result);
    if (!is_sound.ok()) PrintError(is_sound.status());
    all_are_sound &= is_sound.value_or(false) && listing.files_left_out == 0;
  }
  return all_are_sound;
}

}  // namespace shardfeed::server
