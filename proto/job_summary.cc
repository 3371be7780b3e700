#include "proto/job_summary.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/order_names.h"
#include "common/text.h"

namespace shardfeed {
namespace {

using Stream = v1::StreamStatus;

constexpr char kTrainersSetPace[] =
    "the trainers set the pace, since batches are ready in time; nothing needs changing here";

bool Runs(const Stream& stream) { return stream.state() == Stream::STATE_RUNNING; }
bool Starves(const Stream& stream) { return Runs(stream) && stream.waiting_on() != Stream::WAITING_ON_TRAINER; }

template <typename Test>
const Stream* FurthestBehind(const v1::Job& job, Test test) {
  const Stream* last = nullptr;
  for (const Stream& stream : job.streams()) {
    if (test(stream) &&
        (last == nullptr || std::pair(stream.epoch(), stream.step()) < std::pair(last->epoch(), last->step()))) {
      last = &stream;
    }
  }
  return last;
}

std::string WhatItWaitsFor(const Stream& stream) {
  if (stream.waiting_on() == Stream::WAITING_ON_NETWORK) {
    return stream.transport() == Stream::TRANSPORT_SHARED_MEMORY
               ? "batches that are ready, since its host's cores are busy; give the host more, or run less on it"
               : "the network; run a daemon on the trainer's host, or ask for fewer fields or smaller types";
  }
  if (stream.decodes_per_chunk() > kMostDecodesPerChunk) {
    return absl::StrFormat(
        "chunks that are decoded %.1f times an epoch; use --shuffle block, keep the ranks in step, or raise --memory",
        stream.decodes_per_chunk());
  }
  switch (stream.shortage()) {
    case Stream::SHORTAGE_REMOTE:
      return "remote storage; raise --cache-size to hold the dataset, or run the daemon nearer to the store";
    case Stream::SHORTAGE_RATE_LIMIT:
      return "a store's rate limit to pass; give the daemon a token with a higher limit, or run shardfeed warm first";
    case Stream::SHORTAGE_QUOTA:
      return "its token's quota of cores; ask the daemon's admin for more, or run fewer jobs at once";
    case Stream::SHORTAGE_CORES:
      return "the daemon, whose cores are busy; give it more cores, add replicas, or ask for fewer fields";
    case Stream::SHORTAGE_WORKERS:
      return "its one stream, while the daemon has cores to spare; use more workers or larger batches";
    default:
      return "files to be read; put them on faster storage, or leave the host more memory for its page cache";
  }
}

// Ranks keep in step, so one that waits for batches makes the others wait in their trainers.
std::string Limit(const v1::Job& job) {
  if (FurthestBehind(job, Runs) == nullptr) return "";
  if (const Stream* starved = FurthestBehind(job, Starves)) {
    return absl::StrCat("rank ", starved->rank(), " waits for ", WhatItWaitsFor(*starved));
  }
  if (job.missing_rank_count() == 0) return kTrainersSetPace;
  return absl::StrCat("the trainers may be waiting for the ", CountOf(job.missing_rank_count(), "rank"),
                      " not seen here; check that all have started, and ask every replica");
}

using Streams = std::vector<const Stream*>;

std::pair<uint64_t, uint64_t> PlaceOf(const Stream* stream) { return {stream->epoch(), stream->step()}; }

// For each rank: a stream that has broken off beside workers that run, or else its foremost running one, or else one
// that has not finished, or else any.
Streams OneForEachRank(const v1::Job& job) {
  std::set<std::pair<uint32_t, uint64_t>> working;
  std::set<std::pair<uint32_t, uint64_t>> teams;
  for (const Stream& stream : job.streams()) {
    if (!Runs(stream)) continue;
    working.emplace(stream.rank(), stream.worker_id());
    teams.emplace(stream.rank(), stream.num_workers());
  }
  const auto weight = [&](const Stream* stream) {
    const bool is_unfinished = stream->state() != Stream::STATE_FINISHED;
    const bool is_gap = is_unfinished && teams.contains({stream->rank(), stream->num_workers()}) &&
                        !working.contains({stream->rank(), stream->worker_id()});
    return std::tuple(is_gap, Runs(*stream), is_unfinished, PlaceOf(stream));
  };
  Streams chosen;
  for (const Stream& stream : job.streams()) {
    if (chosen.empty() || chosen.back()->rank() != stream.rank()) chosen.push_back(&stream);
    if (weight(&stream) > weight(chosen.back())) chosen.back() = &stream;
  }
  return chosen;
}

template <typename Test>
void List(const Streams& ranks, Test test, v1::Job::Ranks& list) {
  constexpr int kMostListed = 64;
  list.Clear();
  for (const Stream* stream : ranks) {
    if (!test(*stream)) continue;
    list.set_count(list.count() + 1);
    if (list.ranks_size() == kMostListed) continue;
    list.add_ranks(stream->rank());
    const std::string& host = stream->host().empty() ? stream->peer() : stream->host();
    if (std::count(list.hosts().begin(), list.hosts().end(), host) == 0) list.add_hosts(host);
  }
}

// Ranks report at different moments, so one that is in step may seem to be a second behind.
bool IsBehind(const Stream& stream, const Stream& middle, uint64_t batch_size) {
  constexpr double kSeconds = 2;
  if (PlaceOf(&stream) >= PlaceOf(&middle)) return false;
  const uint64_t epoch_steps = std::max({stream.total_steps(), middle.total_steps(), stream.step()});
  const uint64_t steps = (middle.epoch() - stream.epoch()) * epoch_steps + middle.step() - stream.step();
  const double steps_per_second = middle.samples_per_second() / static_cast<double>(std::max<uint64_t>(batch_size, 1));
  return static_cast<double>(steps) > static_cast<double>(middle.num_workers()) * (1 + kSeconds * steps_per_second);
}

void CompareRanks(v1::Job& job) {
  const Streams ranks = OneForEachRank(job);
  Streams by_place = ranks;
  const bool is_running = job.state() == v1::Job::STATE_RUNNING;
  if (std::any_of(ranks.begin(), ranks.end(), [](const Stream* each) { return Runs(*each); })) {
    std::erase_if(by_place, [](const Stream* stream) { return !Runs(*stream); });
  }
  if (by_place.empty()) return;
  std::sort(by_place.begin(), by_place.end(), [](const Stream* a, const Stream* b) { return PlaceOf(a) < PlaceOf(b); });
  const Stream& middle = *by_place[by_place.size() / 2];
  job.set_epoch(middle.epoch());
  job.set_step(middle.step());
  job.set_total_steps(middle.total_steps());
  const size_t starving = std::count_if(ranks.begin(), ranks.end(), [&](const Stream* each) { return Starves(*each); });
  const auto is_slow = [&](const Stream& stream) {
    return Runs(stream) &&
           (IsBehind(stream, middle, job.batch_size()) || (Starves(stream) && 2 * starving < by_place.size()));
  };
  const auto is_dead = [&](const Stream& stream) {
    return is_running && !Runs(stream) && stream.state() != Stream::STATE_FINISHED;
  };
  List(ranks, is_slow, *job.mutable_slow_ranks());
  List(ranks, is_dead, *job.mutable_dead_ranks());
}

const Stream* FirstIn(const v1::Job& job, Stream::State state) {
  return FurthestBehind(job, [state](const Stream& stream) { return stream.state() == state; });
}

v1::Job::State StateOfJob(const v1::Job& job) {
  if (FirstIn(job, Stream::STATE_RUNNING) != nullptr) return v1::Job::STATE_RUNNING;
  if (FirstIn(job, Stream::STATE_FAILED) != nullptr) return v1::Job::STATE_FAILED;
  return FirstIn(job, Stream::STATE_CANCELLED) != nullptr ? v1::Job::STATE_STOPPED : v1::Job::STATE_FINISHED;
}

// A launcher ends the other ranks once one has crashed.
std::string FirstToLeave(const v1::Job& job) {
  if (job.world_size() == 1) return "";
  const auto age = [](const Stream& stream) {
    return std::pair(stream.state() == Stream::STATE_CANCELLED, stream.seconds_since_end());
  };
  const Stream& first = *std::max_element(job.streams().begin(), job.streams().end(),
                                          [&](const Stream& a, const Stream& b) { return age(a) < age(b); });
  v1::Job::Ranks named;
  List(
      {&first}, [](const Stream&) { return true; }, named);
  return ", first " + FormatRanks(named);
}

std::string Verdict(const v1::Job& job) {
  if (const Stream* failed = FirstIn(job, Stream::STATE_FAILED)) {
    return absl::StrCat("rank ", failed->rank(), " failed: ", failed->error());
  }
  if (job.state() == v1::Job::STATE_FINISHED) return "finished";
  if (job.state() == v1::Job::STATE_STOPPED) return "its clients left before the end" + FirstToLeave(job);
  if (job.dead_ranks().count() > 0) {
    return FormatRanks(job.dead_ranks()) +
           (job.may_use_other_daemons()
                ? " died, left or moved to another daemon; ask all of them with `shardfeed status`"
                : " died or left, and the others may be waiting; see the trainer's log there, and resume the job");
  }
  if (FurthestBehind(job, Starves) != nullptr) return job.limit();
  if (job.slow_ranks().count() > 0) {
    return FormatRanks(job.slow_ranks()) + " fell behind, though batches are ready; look at the trainer there";
  }
  return job.may_use_other_daemons() ? kTrainersSetPace : job.limit();
}

}  // namespace

std::string NameOf(const v1::Job& job) {
  return absl::StrCat(job.name().empty() ? "unnamed job" : "job " + Quoted(job.name()),
                      job.run().empty() ? "" : ", run " + Quoted(job.run()),
                      job.token().empty() ? "" : ", token " + Quoted(job.token()));
}

std::string FormatRanks(const v1::Job::Ranks& ranks) {
  constexpr int kMostHosts = 4;
  const std::vector<uint64_t> listed(ranks.ranks().begin(), ranks.ranks().end());
  const int hosts = std::min(ranks.hosts_size(), kMostHosts);
  return absl::StrCat(FormatRanks(listed, ranks.count() - listed.size()), " (on ",
                      Printable(absl::StrJoin(ranks.hosts().begin(), ranks.hosts().begin() + hosts, ", ")),
                      hosts < ranks.hosts_size() ? " and others)" : ")");
}

void Summarize(v1::Job& job) {
  constexpr int kMostRanksListed = 1024;
  std::stable_sort(job.mutable_streams()->pointer_begin(), job.mutable_streams()->pointer_end(),
                   [](const Stream* a, const Stream* b) {
                     return std::tuple(a->rank(), a->worker_id(), a->peer()) <
                            std::tuple(b->rank(), b->worker_id(), b->peer());
                   });
  std::set<uint32_t> present;
  for (const Stream& stream : job.streams()) present.insert(stream.rank());
  job.clear_missing_ranks();
  for (uint32_t rank = 0; rank < job.world_size() && job.missing_ranks_size() < kMostRanksListed; ++rank) {
    if (!present.contains(rank)) job.add_missing_ranks(rank);
  }
  job.set_missing_rank_count(job.world_size() - present.size());
  job.clear_furthest_behind_rank();
  if (const Stream* last =
          FurthestBehind(job, [](const Stream& stream) { return stream.state() != Stream::STATE_FINISHED; })) {
    job.set_furthest_behind_rank(last->rank());
  }
  job.set_limit(Limit(job));
  job.set_state(StateOfJob(job));
  job.set_samples_per_second(0);
  for (const Stream& stream : job.streams()) {
    if (stream.state() != Stream::STATE_RUNNING) continue;
    job.set_samples_per_second(job.samples_per_second() + stream.samples_per_second());
  }
  CompareRanks(job);
  job.set_verdict(Verdict(job));
}

}  // namespace shardfeed
