#include "client/collective/failure_detector.h"

#include <algorithm>
#include <array>
#include <vector>

#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

using State = HeartbeatMessage::State;

bool IsBehind(const Sighting& a, const Sighting& b) { return a.message.numbers.begun < b.message.numbers.begun; }

// Users do not count joining.
std::string CallOf(const Sighting& each) {
  const uint64_t begun = each.message.numbers.begun;
  return begun <= 1 ? "joining" : absl::StrCat("call ", begun - 1, " (", Printable(each.message.text), ")");
}

std::optional<Verdict> DetectOwnFailure(const Sighting& each, std::chrono::milliseconds heartbeat_timeout) {
  const std::string who = absl::StrCat("rank ", each.rank);
  const State state = each.message.numbers.state;
  if (state == State::kFailed) {
    return Verdict{each.rank, absl::AbortedError(absl::StrCat(who, " failed: ", Printable(each.message.text)))};
  }
  if (state != State::kRunning) return std::nullopt;
  if (each.has_hung_up) {
    return Verdict{each.rank, absl::AbortedError(absl::StrCat(
                                  who, " died: its process ended without leaving the group; see its output"))};
  }
  if (each.silence < heartbeat_timeout) return std::nullopt;
  if (each.message.numbers.begun == 0) {
    return Verdict{each.rank,
                   absl::DeadlineExceededError(who + " came to the rendezvous, but has not been heard from since; see "
                                                     "its output, and check SHARDFEED_HOST and any firewall")};
  }
  const std::chrono::duration<double> seconds = heartbeat_timeout;
  return Verdict{each.rank,
                 absl::DeadlineExceededError(absl::StrCat(who, " is frozen or cut off: it has sent no heartbeat for ",
                                                          seconds.count(), " s; check its process, host and network"))};
}

std::optional<Verdict> FindDisagreement(std::span<const Sighting> ranks) {
  std::map<uint64_t, const Sighting*> first_at;
  for (const Sighting& each : ranks) {
    const Sighting& first = *first_at.try_emplace(each.message.numbers.begun, &each).first->second;
    if (first.message.numbers.history == each.message.numbers.history) continue;
    return Verdict{each.rank,
                   FailedPrecondition("rank ", each.rank, "'s calls up to ", CallOf(each), " differ from rank ",
                                      first.rank, "'s up to ", CallOf(first),
                                      "; make the same calls, with the same types and counts, on every rank")};
  }
  return std::nullopt;
}

Verdict BlameTimeout(const Sighting& waiting, std::span<const Sighting> ranks) {
  // On a GPU the others have queued ahead, each as far as it could.
  const uint64_t fewest = std::min_element(ranks.begin(), ranks.end(), IsBehind)->message.numbers.begun;
  std::vector<uint64_t> behind;
  for (const Sighting& each : ranks) {
    if (each.message.numbers.begun == fewest && IsBehind(each, waiting)) behind.push_back(each.rank);
  }
  const std::string wait = absl::StrCat("rank ", waiting.rank, " ran out of time in ", CallOf(waiting));
  if (behind.empty()) {
    return {waiting.rank,
            absl::DeadlineExceededError(wait + "; check the network and the devices, or raise call_timeout")};
  }
  return {behind[0],
          absl::DeadlineExceededError(absl::StrCat(FormatRanks(behind), " never came: ", wait, "; see what holds ",
                                                   behind.size() == 1 ? "it" : "them", " up, or raise call_timeout"))};
}

}  // namespace

std::optional<Verdict> DetectFailure(std::span<const Sighting> ranks, std::chrono::milliseconds heartbeat_timeout) {
  for (const Sighting& each : ranks) {
    if (std::optional<Verdict> verdict = DetectOwnFailure(each, heartbeat_timeout)) return verdict;
  }
  if (std::optional<Verdict> verdict = FindDisagreement(ranks)) return verdict;
  const Sighting& foremost = *std::max_element(ranks.begin(), ranks.end(), IsBehind);
  for (const Sighting& each : ranks) {
    if (each.message.numbers.state != State::kLeaving || each.message.numbers.begun == foremost.message.numbers.begun) {
      continue;
    }
    return Verdict{each.rank,
                   absl::AbortedError(absl::StrCat("rank ", each.rank, " left the group after ",
                                                   CountOf(each.message.numbers.begun - 1, "call"), ", but rank ",
                                                   foremost.rank, " is in ", CallOf(foremost), "; see its output"))};
  }
  for (const Sighting& each : ranks) {
    if (each.message.numbers.state == State::kTimedOut) return BlameTimeout(each, ranks);
  }
  return std::nullopt;
}

void CallLog::Add(const HeartbeatMessage& call) {
  constexpr size_t kCallsKept = 16'384;
  calls_.push_back(call);
  if (calls_.size() > kCallsKept) calls_.pop_front();
}

std::optional<Verdict> CallLog::Check(std::span<const Sighting> ranks) {
  for (const Sighting& latest : ranks) {
    if (calls_.empty() || latest.message.numbers.state == State::kFailed) continue;
    const Sighting& held = ahead_.try_emplace(latest.rank, latest).first->second;
    const uint64_t begun = held.message.numbers.begun;
    const uint64_t first = calls_.front().numbers.begun;
    if (begun > calls_.back().numbers.begun) continue;
    if (begun >= first) {
      if (std::optional<Verdict> verdict = FindDisagreement(std::array{Sighting{0, calls_[begun - first]}, held})) {
        return verdict;
      }
    }
    ahead_.erase(latest.rank);
  }
  return std::nullopt;
}

}  // namespace shardfeed
