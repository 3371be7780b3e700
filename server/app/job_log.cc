#include "server/app/job_log.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "proto/job_summary.h"
#include "server/base/log.h"

namespace shardfeed::server {

void JobLog::Update(const v1::GetStatusResponse& status) {
  std::lock_guard lock(mutex_);
  std::map<uint64_t, Known> before = std::exchange(jobs_, {});
  for (const v1::Job& job : status.jobs()) {
    const bool is_new = !before.contains(job.id());
    const auto [place, is_first] = jobs_.emplace(job.id(), std::move(before[job.id()]));
    if (is_first) Follow(job, place->second, is_new);
  }
}

void JobLog::Follow(const v1::Job& job, Known& known, bool is_new) {
  constexpr size_t kMostRates = 150;
  const auto say = [&](void (*log)(absl::string_view), const std::string& news) {
    if (lines_.Allows(RateLimit::Clock::now())) log(absl::StrCat(NameOf(job), ": ", news));
  };
  const bool is_running = job.state() == v1::Job::STATE_RUNNING;
  if (is_new || (is_running && std::exchange(known.is_over, false))) {
    say(LogInfo,
        absl::StrCat("started on dataset ", Quoted(job.dataset()), ", with ", CountOf(job.world_size(), "rank")));
  }
  known.updates_ended = is_running ? 0 : known.updates_ended + 1;
  if (known.updates_ended == 2) {
    known.is_over = true;
    say(LogInfo, absl::StrCat("ended in epoch ", job.epoch(), ", after step ", job.step(), ": ", job.verdict()));
  }

  const std::set<uint32_t> now(job.dead_ranks().ranks().begin(), job.dead_ranks().ranks().end());
  std::erase_if(known.dead, [&](uint32_t rank) { return !now.contains(rank); });
  const std::set<uint32_t> earlier = std::exchange(known.seem_dead, now);
  if (std::any_of(now.begin(), now.end(),
                  [&](uint32_t rank) { return earlier.contains(rank) && !known.dead.contains(rank); })) {
    known.dead = now;
    say(LogWarning,
        FormatRanks(job.dead_ranks()) + (job.may_use_other_daemons() ? " died, left or moved to another daemon"
                                                                     : " died or left, while the others go on"));
  }

  known.rates.push_back(job.samples_per_second());
  if (known.rates.size() > kMostRates) known.rates.pop_front();
}

std::vector<double> JobLog::RatesOf(const v1::Job& job) const {
  std::lock_guard lock(mutex_);
  const auto known = jobs_.find(job.id());
  if (known == jobs_.end()) return {};
  return {known->second.rates.begin(), known->second.rates.end()};
}

}  // namespace shardfeed::server
