#include "server/stream/bad_samples.h"

#include <numeric>

#include "absl/strings/str_cat.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/damage.h"
#include "server/base/hash.h"

namespace shardfeed::server {

absl::StatusOr<std::vector<absl::Status>> FindFaults(size_t samples,
                                                     absl::FunctionRef<absl::Status(std::span<const size_t>)> read) {
  std::vector<size_t> all(samples);
  std::iota(all.begin(), all.end(), 0);
  std::vector<absl::Status> faults(samples);
  for (std::vector<std::span<const size_t>> suspects = {all}; !suspects.empty();) {
    const std::span<const size_t> some = suspects.back();
    suspects.pop_back();
    absl::Status status = read(some);
    if (status.ok()) continue;
    if (!IsLastingDamage(status)) return status;
    if (some.size() == 1) {
      faults[some[0]] = std::move(status);
    } else {
      suspects.insert(suspects.end(), {some.subspan(some.size() / 2), some.first(some.size() / 2)});
    }
  }
  return faults;
}

std::string DescribeBadSample(const Selection& selection, const BadSample& sample) {
  const auto& [name, view, first_id] = selection.sources[selection.SourceOf(sample.id)];
  const SampleLocation place = view->samples().layout().SourceOf(sample.id - first_id);
  const absl::string_view object = view->dataset().PathOf(place);
  const absl::string_view message = sample.fault.message();
  return absl::StrCat("sample ", sample.id, " (row ", place.row, " of ", object.empty() ? "" : Quoted(object) + " in ",
                      Printable(view->dataset().FileOf(place.object)), "): ", message.substr(0, message.rfind("; ")));
}

absl::StatusOr<BadSampleTally::News> BadSampleTally::Add(const ReadyBatch& batch, Clock::time_point now) {
  constexpr size_t kMostRemembered = 1 << 16;  // Past this, a sample that comes again may count again.
  News news;
  if (std::exchange(epoch_, batch.step.epoch) != batch.step.epoch) {
    WarnOfTotal(news);
    count_ = told_ = 0;
    ids_.clear();
  }
  for (const BadSample& sample : batch.bad) {
    if (ids_.contains(sample.id)) continue;
    if (ids_.size() < kMostRemembered) ids_.insert(sample.id);
    ++news.count;
    news.last = DescribeBadSample(selection_, sample);
    if (++count_ > limit_ - left_out_) {
      return absl::Status(sample.fault.code(),
                          absl::StrCat(news.last, ". With it, epoch ", epoch_, " has over ",
                                       CountOf(limit_, "bad sample"), "; mend the files, or raise --max-bad-samples"));
    }
    const uint64_t cause = StableHash().AddText(sample.fault.message()).value();
    if (causes_.contains(cause) || !rate_.Allows(now)) continue;
    if (causes_.size() < kMostRemembered) causes_.insert(cause);
    news.warnings.push_back(absl::StrCat("passed over ", news.last));
    ++told_;
  }
  if (batch.is_last || batch.step.number + 1 == batch.step.steps_in_epoch) WarnOfTotal(news);
  return news;
}

void BadSampleTally::WarnOfTotal(News& news) {
  if (std::exchange(told_, count_) == count_) return;
  news.warnings.push_back(absl::StrCat("passed over ", CountOf(count_, "bad sample"),
                                       " in an epoch; shardfeed-server check --deep lists them"));
}

absl::Status BadSampleTally::Explain(const absl::Status& status) const {
  if (limit_ > 0 || !IsLastingDamage(status)) return status;
  return {status.code(), absl::StrCat(status.message(), ", or pass over such samples with --max-bad-samples")};
}

}  // namespace shardfeed::server
