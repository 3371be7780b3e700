#include "server/stream/job/pins.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/arithmetic.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/plan/state.h"

namespace shardfeed::server {

Pins::Arrival Pins::Arrival::Of(const StreamRequest& request) {
  const State state = request.order.state ? DecodeState(*request.order.state).value_or(State()) : State();
  const uint64_t epoch = request.order.epoch.value_or(state.cursor.epoch);
  // Hashed, since a request can make them long.
  StableHash dataset;
  for (const auto& [name, weight] : request.view.mixture.sources) dataset.AddText(name);
  if (request.view.mixture.sources.empty()) dataset.AddText(request.dataset);
  return {{request.asker.caller.token, request.job, request.run, absl::StrCat(dataset.value()),
           request.order.new_files == NewFiles::kNextEpoch ? std::optional(epoch) : std::nullopt,
           absl::StrCat(StableHash()
                            .AddText(request.view.subset)
                            .AddText(request.view.where)
                            .AddNumber(request.order.skip_samples)
                            .AddNumber(request.order.max_samples.value_or(0))
                            .value()),
           request.sharding.world_size, request.job.empty() ? request.order.seed.value_or(state.seed) : 0},
          request.sharding.rank,
          request.worker_id,
          request.num_workers,
          epoch,
          request.end_epoch.value_or(SaturatingAdd(epoch, request.open_ended ? 1 : request.epochs)),
          request.max_batches == 0};
}

bool Pins::Pin::HasSeen(const Arrival& arrival) const {
  return reached.empty() || reached.contains({arrival.rank, arrival.worker_id});
}

bool Pins::Pin::HasGoneAheadOf(const Arrival& arrival) const {
  const auto own = begun.find({arrival.rank, arrival.worker_id});
  if (own != begun.end() && own->second >= arrival.epoch) return false;
  return std::ranges::any_of(begun, [&](const auto& other) { return other.second == arrival.epoch; });
}

bool Pins::Pin::HasLapsed(Clock::time_point now) const {
  if (live > 0) return false;
  if (now - last_use >= kIdleFor) return true;
  if (reached.empty()) {
    return asks.size() >= ranks &&
           std::ranges::all_of(asks, [this](const auto& each) { return each.second == asks.begin()->second; });
  }
  return reached.size() >= SaturatingMultiply(ranks, workers) &&
         std::ranges::all_of(reached, [this](const auto& each) { return each.second >= end_epoch; });
}

std::shared_ptr<Pins::Pin> Pins::Standing(const Key& key, Clock::time_point now) {
  const auto found = pins_.find(key);
  if (found == pins_.end()) return nullptr;
  if (!found->second->HasLapsed(now)) return found->second;
  pins_.erase(found);
  return nullptr;
}

std::vector<uint64_t> Pins::Find(const Arrival& arrival, Clock::time_point now) {
  const Key& key = arrival.key;
  std::lock_guard lock(mutex_);
  if (const std::shared_ptr<Pin> pin = Standing(key, now)) return pin->versions;
  if (key.job.empty() && key.run.empty()) return {};
  const auto run_of = [](const Key& each) {
    return std::tie(each.token, each.job, each.run, each.dataset, each.epoch);
  };
  for (auto other = pins_.lower_bound({key.token, key.job, key.run, key.dataset, key.epoch, "", 0});
       other != pins_.end() && run_of(other->first) == run_of(key); ++other) {
    if (other->second->live > 0) return other->second->versions;
  }
  return {};
}

absl::StatusOr<Pins::Hold> Pins::Enter(const Arrival& arrival, const std::vector<uint64_t>& versions, bool firm,
                                       Clock::time_point now) {
  constexpr size_t kArrivalsBetweenForgetting = 1024;
  const Key& key = arrival.key;
  if (key.job.empty() && key.run.empty() && key.world_size == 1 && arrival.num_workers == 1) return Hold{versions};
  std::lock_guard lock(mutex_);
  if (++arrivals_since_forgetting_ >= kArrivalsBetweenForgetting) Forget(now);
  std::shared_ptr<Pin> pin = Standing(key, now);
  if (pin != nullptr && firm && pin->versions != versions) {
    // A rank that comes a second time belongs to another run: a later one, or if the job has no name perhaps a
    // stranger.
    if (pin->HasSeen(arrival) && pin->live > 0 && key.job.empty()) return Hold{versions};
    if (!pin->HasSeen(arrival) || pin->live > 0) {
      return absl::AbortedError(absl::StrCat("rank ", arrival.rank, " of ",
                                             key.job.empty() ? "an unnamed job" : "job " + Quoted(key.job),
                                             " has another version of the dataset than the run's other streams, so "
                                             "they would overlap; resume all ranks from "
                                             "one state, or give a separate run its own --job"));
    }
    pin = nullptr;
  }
  if (pin == nullptr) pin = pins_[key] = std::make_shared<Pin>(Pin{.versions = versions, .ranks = key.world_size});
  pin->last_use = now;
  if (arrival.only_asks) {
    ++pin->asks[arrival.rank];
    return Hold{pin->versions};
  }
  uint64_t& reached = pin->reached[{arrival.rank, arrival.worker_id}];
  reached = firm ? kSaturated : std::max(reached, arrival.end_epoch);
  if (!firm) pin->end_epoch = std::max(pin->end_epoch, arrival.end_epoch);
  pin->begun[{arrival.rank, arrival.worker_id}] = arrival.epoch;
  pin->workers = arrival.num_workers;
  ++pin->live;
  return Hold{pin->versions, {nullptr, [this, pin](void*) {
                                std::lock_guard leaving(mutex_);
                                --pin->live;
                                pin->last_use = std::max(pin->last_use, Clock::now());
                              }}};
}

bool Pins::Drop(const Arrival& arrival, const std::vector<uint64_t>& versions, bool must) {
  std::lock_guard lock(mutex_);
  const auto found = pins_.find(arrival.key);
  if (found == pins_.end() || found->second->versions != versions) return true;
  if (found->second->HasGoneAheadOf(arrival)) return false;
  if (!must && (found->second->live > 0 || !found->second->HasSeen(arrival))) return false;
  pins_.erase(found);
  return true;
}

// Also bounds their memory, at the cost of those that have been idle longest.
void Pins::Forget(Clock::time_point now) {
  constexpr size_t kMostIdleMembers = 1 << 18;
  constexpr size_t kMembersLikeOnePin = 16;
  arrivals_since_forgetting_ = 0;
  std::erase_if(pins_, [now](const auto& each) { return each.second->HasLapsed(now); });
  std::vector<decltype(pins_)::iterator> idle;
  for (auto pin = pins_.begin(); pin != pins_.end(); ++pin) {
    if (pin->second->live == 0) idle.push_back(pin);
  }
  std::sort(idle.begin(), idle.end(), [](auto a, auto b) { return a->second->last_use > b->second->last_use; });
  size_t members = 0;
  for (const auto pin : idle) {
    const Pin& own = *pin->second;
    const size_t size = kMembersLikeOnePin + own.versions.size() / 8 + own.asks.size() + 2 * own.reached.size();
    if (std::exchange(members, members + size) > kMostIdleMembers) pins_.erase(pin);
  }
}

}  // namespace shardfeed::server
