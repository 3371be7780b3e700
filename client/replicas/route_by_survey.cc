// The part of a Route that uses Feed's messages. The collectives' library takes only the rest, since two libraries with
// the same messages can't both be loaded.
#include "client/replicas/route.h"
#include "client/replicas/run_version.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {

void PinTo(const v1::StreamStart& start, v1::StreamRequest& request) {
  request.set_state(start.state());
  request.clear_epoch();
  request.set_lanes(start.lanes());
  request.clear_on_change();
  request.mutable_view()->set_identity(start.identity());
  *request.mutable_view()->mutable_versions() = start.versions();
}

Outcome Route::Connect(v1::StreamRequest& request, Cancelled cancelled, Channel& channel, bool always_pins) {
  std::vector<Replica> replicas = connection_.Replicas();
  const bool meets_elsewhere =
      replicas.size() == 1 && request.view().versions().empty() && MeetingPlaces(replicas).size() > 1;
  request.set_pins_version(replicas.size() == 1 && !meets_elsewhere);
  if (meets_elsewhere) {
    if (Outcome outcome = Pin(replicas, request, cancelled); !outcome.status.ok()) return outcome;
  }
  if (replicas.size() == 1) {
    Outcome outcome = ConnectToAny(replicas, cancelled, channel);
    if (!outcome.status.ok() || !always_pins || request.view().has_identity()) return outcome;
    // If it is refused, the call itself will say why.
    const Answer answer = Probe(replicas[0], connection_.options(), request, cancelled);
    if (answer.outcome.status.ok()) PinTo(answer.start, request);
    if (!answer.notice.empty()) return WhyNone(replicas, {{0, answer}});
    return answer.outcome.was_refused ? outcome : answer.outcome;
  }
  choices_ = replicas.size();
  tried_.clear();
  if (!request.view().has_identity()) {
    if (Outcome outcome = Pin(replicas, request, cancelled); !outcome.status.ok()) return outcome;
  }
  replicas = ByPreference(std::move(replicas), request);
  std::erase_if(replicas, [this](const Replica& replica) { return refusers_.contains(replica.target); });
  const Answers answers = AskInTurn(replicas, connection_.options(), request, cancelled);
  const auto camps = Camps(answers);
  if (camps.empty()) return WhyNone(replicas, answers);
  for (const auto& [place, answer] : answers) {
    if (answer.outcome.was_refused) WarnOnce(replicas[place], answer.outcome.status.message());
  }
  channel = answers.at(camps[0][0]).channel;
  tried_ = channel.target;
  return {};
}

Outcome Route::Pin(const std::vector<Replica>& replicas, v1::StreamRequest& request, Cancelled cancelled) {
  v1::StreamStart start;
  if (Outcome outcome = Survey(replicas, request, cancelled, start); !outcome.status.ok()) return outcome;
  v1::StreamRequest pinned = request;
  PinTo(start, pinned);
  const bool may_change =
      request.on_change() != v1::ON_CHANGE_UNSPECIFIED || request.new_files() != v1::NEW_FILES_UNSPECIFIED;
  const bool firm = request.has_state() && (start.position() > 0 || !may_change);
  const bool is_open = request.view().versions().empty() || !start.change().empty();
  if (is_open && !(firm && request.has_max_batches() && request.max_batches() == 0)) {
    Outcome outcome = AgreeOnVersions(connection_, MeetingPlaces(replicas), firm, cancelled, pinned);
    if (outcome.status.ok() && !std::ranges::equal(pinned.view().versions(), start.versions())) {
      v1::StreamRequest again = request;
      *again.mutable_view()->mutable_versions() = pinned.view().versions();
      outcome = Survey(replicas, again, cancelled, start);
    }
    if (!outcome.status.ok()) return outcome;
  }
  if (!start.change().empty()) connection_.Warn(start.change());
  PinTo(start, request);
  return {};
}

// Each rank decides alone, so the rule must not depend on which replica it prefers.
Outcome Route::Survey(const std::vector<Replica>& replicas, const v1::StreamRequest& request, Cancelled cancelled,
                      v1::StreamStart& start) {
  Answers answers = AskAll(replicas, connection_.options(), request, cancelled);
  auto camps = Camps(answers);
  if (camps.empty()) return WhyNone(replicas, answers);
  const auto is_tied = [&] { return camps.size() > 1 && camps[0].size() == camps[1].size(); };
  // They may only have reloaded at different moments, and then each can serve what the others do.
  for (size_t i = 0; i < 2 && is_tied() && request.view().versions().empty(); ++i) {
    v1::StreamRequest again = request;
    again.clear_on_change();
    *again.mutable_view()->mutable_versions() = answers.at(camps[i][0]).start.versions();
    Answers others = AskAll(replicas, connection_.options(), again, cancelled);
    if (auto larger = Camps(others); !larger.empty() && larger[0].size() > camps[0].size()) {
      answers = std::move(others);
      camps = std::move(larger);
    }
  }
  if (is_tied()) {
    return {
        FailedPrecondition(
            "dataset ", Quoted(request.dataset()), ": ", replicas[camps[0][0]].target, " and ",
            replicas[camps[1][0]].target,
            " have other data or settings for it, and neither is in the majority; give all replicas the same files ",
            "and configuration, and the same tokenizers and libraries, or leave one out of --server"),
        true};
  }
  if (2 * camps[0].size() <= replicas.size() && !request.has_state()) {
    connection_.Warn(absl::StrCat("dataset ", Quoted(request.dataset()), ": only ", camps[0].size(), " of ",
                                  replicas.size(), " replicas vouch for the data at ", replicas[camps[0][0]].target,
                                  "; if the others may have other files, start again once they serve it"));
  }
  start = answers.at(camps[0][0]).start;
  return {};
}

Outcome Route::WhyNone(const std::vector<Replica>& replicas, const Answers& answers) {
  Outcome lost{absl::UnavailableError("no answer")};
  for (const auto& [place, answer] : answers) {
    if (answer.outcome.was_refused && !answer.outcome.only_here) return answer.outcome;
    if (answer.outcome.was_refused) {
      refusers_.insert(replicas[place].target);
      refusal_ = About(replicas[place].target, answer.outcome.status);
    } else {
      lost = answer.outcome;
    }
    if (answer.notice.empty()) continue;
    failing_since_.reset();
    if (Clock::now() >= next_notice_) {
      next_notice_ = Clock::now() + std::chrono::seconds(15);
      connection_.Warn(answer.notice);
    }
  }
  return refusers_.size() >= choices_ ? Outcome{refusal_, true, true} : lost;
}

}  // namespace shardfeed
