#include "client/replicas/survey.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "client/transport/batch_assembler.h"
#include "client/transport/frame_call.h"

namespace shardfeed {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// Starts a probe every `stagger`, or as soon as all earlier ones have failed, until `enough` replicas agree.
Answers Ask(const std::vector<Replica>& replicas, const ClientOptions& options, const v1::StreamRequest& request,
            milliseconds stagger, size_t enough, Cancelled cancelled) {
  std::mutex mutex;
  std::condition_variable answered;
  Answers answers;
  std::vector<std::jthread> probes;
  const Clock::time_point began = Clock::now();
  Clock::time_point next_start;
  std::unique_lock lock(mutex);
  while (answers.size() < replicas.size() && !cancelled()) {
    if (const auto camps = Camps(answers); !camps.empty() && camps[0].size() >= enough) break;
    if (probes.size() == replicas.size() || (answers.size() < probes.size() && Clock::now() < next_start)) {
      const Clock::time_point next_look = Clock::now() + PollInterval(began);
      answered.wait_until(lock, probes.size() < replicas.size() ? std::min(next_look, next_start) : next_look);
      continue;
    }
    next_start = Clock::now() + stagger;
    probes.emplace_back([&, place = probes.size()](const std::stop_token& stop) {
      Answer answer = Probe(replicas[place], options, request, [&] { return stop.stop_requested(); });
      std::lock_guard guard(mutex);
      answers.emplace(place, std::move(answer));
      answered.notify_one();
    });
  }
  for (std::jthread& probe : probes) probe.request_stop();
  Answers so_far = answers;
  lock.unlock();
  return so_far;
}

}  // namespace

Answer Probe(const Replica& replica, const ClientOptions& options, v1::StreamRequest request, Cancelled cancelled) {
  request.set_max_batches(0);
  request.set_count_steps(false);
  const absl::StatusOr<Channel> channel = Dial(replica, options, true, cancelled);
  if (!channel.ok()) return {{channel.status()}};
  FrameCall call(*channel, "Stream", request);
  const Allocator allocate = HeapAllocator(0);
  BatchAssembler assembler(allocate, nullptr);
  Answer answer{{absl::UnavailableError("no answer")}, *channel};
  for (const Clock::time_point began = Clock::now(); !cancelled();) {
    const FrameCall::Result result = call.Read(std::chrono::system_clock::now() + PollInterval(began));
    if (result == FrameCall::Result::kTimedOut) continue;
    if (result == FrameCall::Result::kEnded) {
      if (const Outcome outcome = call.Finish(); !outcome.status.ok()) answer.outcome = outcome;
      break;
    }
    if (!assembler.Add(call.frame()).ok()) break;
    answer.start = assembler.message().start();
    answer.notice = assembler.message().warning();
    if (assembler.message().has_start()) answer.outcome = {};
    break;
  }
  return answer;
}

Answers AskAll(const std::vector<Replica>& replicas, const ClientOptions& options, const v1::StreamRequest& request,
               Cancelled cancelled) {
  return Ask(replicas, options, request, milliseconds(0), replicas.size() / 2 + 1, cancelled);
}

Answers AskInTurn(const std::vector<Replica>& replicas, const ClientOptions& options, const v1::StreamRequest& request,
                  Cancelled cancelled) {
  return Ask(replicas, options, request, milliseconds(500), 1, cancelled);
}

std::vector<std::vector<size_t>> Camps(const Answers& answers) {
  std::map<std::pair<uint64_t, std::string>, size_t> numbers;
  std::vector<std::vector<size_t>> camps;
  for (const auto& [place, answer] : answers) {
    if (!answer.outcome.status.ok()) continue;
    const auto [number, is_new] =
        numbers.emplace(std::pair(answer.start.identity(), answer.start.state()), camps.size());
    if (is_new) camps.emplace_back();
    camps[number->second].push_back(place);
  }
  std::stable_sort(camps.begin(), camps.end(), [](const auto& a, const auto& b) { return a.size() > b.size(); });
  return camps;
}

std::vector<Replica> ByPreference(std::vector<Replica> replicas, const v1::StreamRequest& request) {
  const size_t first = PreferredReplica(request.rank(), request.world_size(), std::max<uint64_t>(request.lanes(), 1),
                                        request.job(), replicas.size());
  std::rotate(replicas.begin(), replicas.begin() + static_cast<ptrdiff_t>(first), replicas.end());
  return replicas;
}

}  // namespace shardfeed
