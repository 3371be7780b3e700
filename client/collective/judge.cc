#include "client/collective/judge.h"

#include <algorithm>
#include <map>
#include <vector>

#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

using State = Pulse::State;

// Users do not count joining.
std::string CallOf(const Sighting& each) {
  const uint64_t begun = each.pulse.numbers.begun;
  return begun <= 1 ? "joining" : absl::StrCat("call ", begun - 1, " (", Printable(each.pulse.text), ")");
}

std::optional<Verdict> JudgeAlone(const Sighting& each, std::chrono::milliseconds heartbeat_timeout) {
  const std::string who = absl::StrCat("rank ", each.rank);
  const State state = each.pulse.numbers.state;
  if (state == State::kFailed) {
    return Verdict{each.rank, absl::AbortedError(absl::StrCat(who, " failed: ", Printable(each.pulse.text)))};
  }
  if (state != State::kRunning) return std::nullopt;
  if (each.has_hung_up) {
    return Verdict{each.rank, absl::AbortedError(absl::StrCat(
                                  who, " died: its process ended without leaving the group; see its output"))};
  }
  if (each.silence < heartbeat_timeout) return std::nullopt;
  const std::chrono::duration<double> seconds = heartbeat_timeout;
  return Verdict{each.rank,
                 absl::DeadlineExceededError(absl::StrCat(who, " is frozen or cut off: it has sent no heartbeat for ",
                                                          seconds.count(), " s; check its process, host and network"))};
}

std::optional<Verdict> FindDisagreement(std::span<const Sighting> ranks) {
  std::map<uint64_t, const Sighting*> first_at;
  for (const Sighting& each : ranks) {
    const Sighting& first = *first_at.try_emplace(each.pulse.numbers.begun, &each).first->second;
    if (first.pulse.numbers.history == each.pulse.numbers.history) continue;
    return Verdict{each.rank,
                   FailedPrecondition("rank ", each.rank, "'s calls up to ", CallOf(each), " differ from rank ",
                                      first.rank, "'s up to ", CallOf(first),
                                      "; make the same calls, with the same types and counts, on every rank")};
  }
  return std::nullopt;
}

Verdict BlameTimeout(const Sighting& waiting, std::span<const Sighting> ranks) {
  std::vector<uint64_t> behind;
  for (const Sighting& each : ranks) {
    if (each.pulse.numbers.begun < waiting.pulse.numbers.begun) behind.push_back(each.rank);
  }
  const std::string wait = absl::StrCat("rank ", waiting.rank, " ran out of time in ", CallOf(waiting));
  if (behind.empty()) {
    return {waiting.rank,
            absl::DeadlineExceededError(wait + "; check the network and the devices, or raise the timeout")};
  }
  return {behind[0],
          absl::DeadlineExceededError(absl::StrCat(FormatRanks(behind), " never came: ", wait, "; see what holds ",
                                                   behind.size() == 1 ? "it" : "them", " up, or raise the timeout"))};
}

}  // namespace

std::optional<Verdict> Judge(std::span<const Sighting> ranks, std::chrono::milliseconds heartbeat_timeout) {
  for (const Sighting& each : ranks) {
    if (std::optional<Verdict> verdict = JudgeAlone(each, heartbeat_timeout)) return verdict;
  }
  if (std::optional<Verdict> verdict = FindDisagreement(ranks)) return verdict;
  const Sighting& foremost = *std::max_element(ranks.begin(), ranks.end(), [](const Sighting& a, const Sighting& b) {
    return a.pulse.numbers.begun < b.pulse.numbers.begun;
  });
  for (const Sighting& each : ranks) {
    if (each.pulse.numbers.state != State::kLeaving || each.pulse.numbers.begun == foremost.pulse.numbers.begun) {
      continue;
    }
    return Verdict{each.rank,
                   absl::AbortedError(absl::StrCat("rank ", each.rank, " left the group after ",
                                                   CountOf(each.pulse.numbers.begun - 1, "call"), ", but rank ",
                                                   foremost.rank, " is in ", CallOf(foremost), "; see its output"))};
  }
  for (const Sighting& each : ranks) {
    if (each.pulse.numbers.state == State::kTimedOut) return BlameTimeout(each, ranks);
  }
  return std::nullopt;
}

}  // namespace shardfeed
