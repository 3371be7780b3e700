#include "server/stream/job/registry.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/strip.h"
#include "common/order_names.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/log.h"
#include "server/plan/origin.h"

namespace shardfeed::server {
namespace {

// The settings are not equal.
Difference Compare(const JobSettings& ours, const JobSettings& theirs) {
  if (ours.world_size != theirs.world_size) {
    return {"world size", absl::StrCat(ours.world_size), absl::StrCat(theirs.world_size)};
  }
  const auto differs = [&](OrderInput input) {
    const auto hash_in = [input](const OrderHashes& hashes) { return hashes.contains(input) ? hashes.at(input) : 0; };
    return hash_in(ours.hashes) != hash_in(theirs.hashes);
  };
  if (differs(OrderInput::kUnreadLengths)) return {"damaged lengths", "in some samples", "them in others"};
  if (differs(OrderInput::kWeightValues) && !differs(OrderInput::kWeights) && ours.batching == theirs.batching) {
    return {"weights", "as they are stored now", "them as they were before a reload"};
  }
  if (differs(OrderInput::kEncoders)) return {"a tokenizer", "of one kind", "another, or none"};
  if (differs(OrderInput::kPhases)) return {"phases", "of one kind", "others, or none"};
  if (differs(OrderInput::kSubset)) return {"a subset", "as it is declared now", "it as it was before a reload"};
  if (ours.hashes != theirs.hashes) {
    const bool is_alike = ours.batching == theirs.batching;
    return {"batching", Quoted(ours.batching),
            is_alike ? "that on other fields or with other padding" : Quoted(theirs.batching)};
  }
  if (ours.batch_size != theirs.batch_size) {
    return {"batch size", absl::StrCat(ours.batch_size), absl::StrCat(theirs.batch_size)};
  }
  if (ours.tail != theirs.tail) return {"tail", Quoted(TailName(ours.tail)), Quoted(TailName(theirs.tail))};
  return FirstDifference(ours.order, theirs.order).value_or(Difference{"sample range", "one", "another"});
}

}  // namespace

bool Registry::Group::HasLiveStream() const {
  return std::any_of(streams.begin(), streams.end(), [](const auto& entry) { return !entry.second->ended_at(); });
}

absl::StatusOr<uint64_t> Registry::Add(const JobKey& key, const JobSettings& settings,
                                       const std::shared_ptr<StreamRecord>& record, Clock::time_point now) {
  std::lock_guard lock(mutex_);
  if (++added_since_forgetting_ >= kMostEnded / 16) Forget(now);
  Groups& groups = jobs_[key];
  for (const auto& [other, group] : groups) {
    if (key.job.empty() || other == settings || !group.HasLiveStream()) continue;
    const Difference difference = Compare(settings, other);
    return absl::AbortedError(
        absl::StrCat("rank ", record->rank(), " of job ", Quoted(key.job), " has ", difference.setting, " ",
                     difference.ours, " but the job's live streams have ", difference.theirs,
                     ", so they would overlap; give every rank ", "the same, or give a separate loader its own --job"));
  }
  Group& group = groups[settings];
  if (group.ranks_seen.insert(record->rank()).second) group.last_newcomer = now;
  // A stream that comes back, or goes on with another epoch, takes its old place.
  const size_t replaced = std::erase_if(group.streams, [&](const auto& entry) {
    const StreamRecord& old = *entry.second;
    if (old.rank() != record->rank() || old.worker_id() != record->worker_id() || !old.ended_at()) return false;
    old.AddSourcesTo(group.sources);
    return by_id_.erase(entry.first) > 0;
  });
  if (replaced > 0 && !group.HasLiveStream()) group.restarted = now;
  const uint64_t id = uint64_t{random_()} << 32 | random_();
  group.streams[id] = by_id_[id] = record;
  if (key.job.empty() && groups.size() > 1) WarnOfSplitJob(key, groups, settings);
  return id;
}

// With no name to go by, two groups are taken for one job if each has a live rank that the other lacks.
void Registry::WarnOfSplitJob(const JobKey& key, Groups& groups, const JobSettings& settings) {
  const auto rank_missing_from = [](const Groups::value_type& from, const Group& other) -> std::optional<uint64_t> {
    std::set<uint64_t> present;
    for (const auto& [id, stream] : from.second.streams) {
      if (stream->ended_at().value_or(Clock::time_point::max()) > from.second.restarted) present.insert(stream->rank());
    }
    for (const auto& [id, stream] : other.streams) {
      if (stream->rank() < from.first.world_size && !present.contains(stream->rank()) && !stream->ended_at()) {
        return stream->rank();
      }
    }
    return std::nullopt;
  };
  auto& ours = *groups.find(settings);
  for (auto& theirs : groups) {
    if (&theirs == &ours || !theirs.second.HasLiveStream()) continue;
    const std::optional<uint64_t> their_rank = rank_missing_from(ours, theirs.second);
    const std::optional<uint64_t> our_rank = rank_missing_from(theirs, ours.second);
    if (!their_rank || !our_rank) continue;
    const Difference difference = Compare(ours.first, theirs.first);
    const std::string text =
        absl::StrCat("rank ", *our_rank, " has ", difference.setting, " ", difference.ours, " but rank ", *their_rank,
                     " has ", difference.theirs, "; if they train together they overlap, so give every rank the same");
    Warn(key, ours.second, "split", text);
    Warn(key, theirs.second, "split", text);
  }
}

std::shared_ptr<StreamRecord> Registry::Find(uint64_t id) const {
  std::lock_guard lock(mutex_);
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

void Registry::Warn(const JobKey& key, const JobSettings& settings, const std::string& kind, const std::string& text) {
  std::lock_guard lock(mutex_);
  Warn(key, jobs_[key][settings], kind, text);
}

void Registry::Warn(const JobKey& key, Group& group, const std::string& kind, const std::string& text) {
  if (group.warnings.emplace(kind, text).second) {
    const std::string subject = absl::StrCat("dataset ", Quoted(key.dataset));
    LogWarning(absl::StrCat(subject, key.job.empty() ? "" : ", job " + Quoted(key.job), ": ",
                            absl::StripPrefix(text, subject + ": ")));
  }
  for (const auto& [id, stream] : group.streams) stream->Warn(kind, text);
}

Registry::Clock::time_point Registry::WarnOfAbsentRanks(const JobKey& key, const JobSettings& settings,
                                                        uint64_t expected, std::chrono::seconds patience,
                                                        Clock::time_point now) {
  constexpr size_t kMostListed = 4096;
  std::lock_guard lock(mutex_);
  Group& group = jobs_[key][settings];
  if (group.ranks_seen.size() >= std::min(expected, settings.world_size)) return Clock::time_point::max();
  if (now < group.last_newcomer + patience) return group.last_newcomer + patience;
  std::string absent = absl::StrCat(expected - group.ranks_seen.size(), " of this host's ", expected, " ranks");
  if (expected >= settings.world_size) {
    std::vector<uint64_t> ranks;
    for (uint64_t rank = 0; rank < settings.world_size && ranks.size() < kMostListed; ++rank) {
      if (!group.ranks_seen.contains(rank)) ranks.push_back(rank);
    }
    absent = absl::StrCat(FormatRanks(ranks, settings.world_size - group.ranks_seen.size() - ranks.size()), " of ",
                          settings.world_size);
  }
  Warn(key, group, "absent",
       absl::StrCat(
           absent, " did not connect within ", patience.count(), " seconds, so unless another daemon serves ",
           "them, their samples are never seen; start every rank, or give rank 0 and world size 1 to read all"));
  return Clock::time_point::max();
}

Traffic& Registry::TrafficOf(const std::string& dataset) {
  std::lock_guard lock(mutex_);
  return traffic_[dataset];
}

void Registry::Forget(Clock::time_point now) {
  added_since_forgetting_ = 0;
  std::vector<Clock::time_point> ends;
  for (const auto& [id, stream] : by_id_) {
    if (const auto end = stream->ended_at()) ends.push_back(*end);
  }
  std::sort(ends.begin(), ends.end(), std::greater());
  const Clock::time_point for_room = ends.size() > kMostEnded ? ends[kMostEnded] : Clock::time_point::min();
  for (auto& [key, groups] : jobs_) {
    for (auto& [settings, group] : groups) {
      // A job that hangs still shows the rank that it waits for.
      const Clock::time_point cutoff = group.HasLiveStream() ? for_room : std::max(for_room, now - kEndedStayFor);
      std::erase_if(group.streams, [&](const auto& entry) {
        return entry.second->ended_at().value_or(Clock::time_point::max()) <= cutoff && by_id_.erase(entry.first) > 0;
      });
    }
    std::erase_if(groups, [](const auto& entry) { return entry.second.streams.empty(); });
  }
  std::erase_if(jobs_, [](const auto& entry) { return entry.second.empty(); });
}

std::vector<JobStatus> Registry::Status(Clock::time_point now) {
  std::lock_guard lock(mutex_);
  Forget(now);
  std::vector<JobStatus> jobs;
  for (const auto& [key, groups] : jobs_) {
    for (const auto& [settings, group] : groups) {
      JobStatus& job = jobs.emplace_back(JobStatus{key, settings});
      for (const auto& [id, stream] : group.streams) job.streams.push_back(stream->Status(now));
      job.sources = group.sources;
      job.started = group.started;
      for (const auto& [id, stream] : group.streams) stream->AddSourcesTo(job.sources);
      for (const auto& [kind, text] : group.warnings) job.warnings.push_back(text);
    }
  }
  return jobs;
}

}  // namespace shardfeed::server
