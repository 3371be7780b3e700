#include "server/stream/job/cancellations.h"

#include <set>

#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

namespace {

// An admin knows a name only as the status shows it.
Shares::JobName AsShown(const Shares::JobName& name) {
  return {Printable(name.token), Printable(name.job), Printable(name.run)};
}

}  // namespace

absl::Status Cancellations::Refusal(const Shares::JobName& name, const Cancelled& cancelled) {
  return absl::AbortedError(absl::StrCat(name.job.empty() ? "the job" : "job " + Quoted(name.job), " was cancelled by ",
                                         cancelled.by, "; ask why, and start it again after a minute"));
}

absl::StatusOr<std::shared_ptr<void>> Cancellations::Enter(const Shares::JobName& name, Clock::time_point began,
                                                           std::function<void()> cut, Clock::time_point now) {
  std::lock_guard lock(mutex_);
  const auto found = cancelled_.find(AsShown(name));
  if (found != cancelled_.end() && (began <= found->second.at || now < found->second.at + kBarredFor)) {
    return Refusal(name, found->second);
  }
  const auto place = running_.insert(running_.end(), {AsShown(name), std::move(cut)});
  return std::shared_ptr<void>(this, [this, place](void*) {
    std::lock_guard leaving(mutex_);
    running_.erase(place);
  });
}

absl::Status Cancellations::Check(const Shares::JobName& name, Clock::time_point began) const {
  std::lock_guard lock(mutex_);
  const auto found = cancelled_.find(AsShown(name));
  return found != cancelled_.end() && began <= found->second.at ? Refusal(name, found->second) : absl::OkStatus();
}

absl::StatusOr<uint64_t> Cancellations::Cancel(const Pattern& pattern, const std::string& by, Clock::time_point now) {
  std::lock_guard lock(mutex_);
  std::set<Shares::JobName> names;
  if (pattern.run && pattern.token) names.insert({*pattern.token, pattern.job, *pattern.run});
  for (const auto& [name, cut] : running_) {
    if (name == Shares::JobName{pattern.token.value_or(name.token), pattern.job, pattern.run.value_or(name.run)}) {
      names.insert(name);
    }
  }
  if (names.empty()) {
    return NotFound("no such job ", Quoted(pattern.job), " is running; the status lists those that are");
  }
  if (names.begin()->token != names.rbegin()->token) {
    return FailedPrecondition("the tokens ", Quoted(names.begin()->token), " and ", Quoted(names.rbegin()->token),
                              " each have a job ", Quoted(pattern.job), "; name the token too");
  }
  std::erase_if(cancelled_, [&](const auto& entry) { return entry.second.at + std::chrono::hours(24) < now; });
  for (const Shares::JobName& name : names) cancelled_[name] = {now, by};
  uint64_t streams = 0;
  for (const auto& [name, cut] : running_) {
    if (!names.contains(name)) continue;
    cut();
    ++streams;
  }
  return streams;
}

}  // namespace shardfeed::server
