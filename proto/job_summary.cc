#include "proto/job_summary.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/order_names.h"
#include "common/text.h"

namespace shardfeed {
namespace {

using Stream = v1::StreamStatus;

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
  const auto runs = [](const Stream& stream) { return stream.state() == Stream::STATE_RUNNING; };
  if (FurthestBehind(job, runs) == nullptr) return "";
  const auto starves = [&](const Stream& stream) {
    return runs(stream) && stream.waiting_on() != Stream::WAITING_ON_TRAINER;
  };
  if (const Stream* starved = FurthestBehind(job, starves)) {
    return absl::StrCat("rank ", starved->rank(), " waits for ", WhatItWaitsFor(*starved));
  }
  if (job.missing_rank_count() == 0) {
    return "the trainers set the pace, since batches are ready in time; nothing needs changing here";
  }
  return absl::StrCat("the trainers may be waiting for the ", CountOf(job.missing_rank_count(), "rank"),
                      " not seen here; check that all have started, and ask every replica");
}

}  // namespace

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
}

}  // namespace shardfeed
