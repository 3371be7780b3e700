#include "client/replicas/route.h"

#include <algorithm>

#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

constexpr std::chrono::milliseconds kFirstBackoff(50);
constexpr std::chrono::milliseconds kLongestBackoff(1000);

}  // namespace

Route::Route(const Connection& connection, bool has_connected)
    : connection_(connection), has_connected_(has_connected), backoff_(kFirstBackoff), random_(std::random_device()()) {
  if (!has_connected) failing_since_ = Clock::now();
}

Outcome Route::ConnectToAny(const std::vector<Replica>& replicas, Cancelled cancelled, Channel& channel) {
  const absl::StatusOr<Channel> dialled =
      Dial(replicas[turn_++ % replicas.size()], connection_.options(), replicas.size() > 1, cancelled);
  channel = dialled.value_or(Channel());
  choices_ = replicas.size();
  tried_ = channel.target;
  return {dialled.status()};
}

void Route::WarnOnce(const Replica& replica, absl::string_view cause) {
  if (warned_of_.insert(replica.target).second) connection_.Warn(absl::StrCat(replica.target, " is not used: ", cause));
}

void Route::NoteConnected() {
  if (!std::exchange(has_connected_, true)) failing_since_.reset();
}

void Route::NoteProgress() {
  failing_since_.reset();
  backoff_ = kFirstBackoff;
  refusers_.clear();
  refusal_ = absl::OkStatus();
}

absl::StatusOr<Route::Clock::duration> Route::AfterFailure(const Outcome& outcome, bool may_pass) {
  if (outcome.was_refused) {
    if (!outcome.only_here) return outcome.status;
    refusal_ = outcome.status;
    if (!tried_.empty()) refusers_.insert(tried_);
    if (!tried_.empty() && refusers_.size() < choices_) {
      ++letdowns_;
      WarnOnce({tried_}, outcome.status.message());
      return Clock::duration(0);
    }
    if (!may_pass) return outcome.status;
  }
  refusers_.clear();
  const ClientOptions& options = connection_.options();
  if (!failing_since_) failing_since_ = Clock::now();
  const std::chrono::duration<double> left =
      (has_connected_ ? options.retry_timeout : options.connect_timeout) - (Clock::now() - *failing_since_);
  if (left.count() <= 0) return outcome.was_refused || (!has_connected_ && !refusal_.ok()) ? refusal_ : GiveUp(outcome);
  const std::chrono::duration<double> pause = backoff_ * std::uniform_real_distribution(0.5, 1.0)(random_);
  backoff_ = std::min<std::chrono::duration<double>>(2 * backoff_, kLongestBackoff);
  return std::chrono::duration_cast<Clock::duration>(std::min(pause, left));
}

absl::Status Route::GiveUp(const Outcome& last) const {
  const ClientOptions& options = connection_.options();
  const bool uses_tls = options.credentials.tls;
  if (!has_connected_) {
    return absl::UnavailableError(absl::StrCat(
        "no server answers at ", Printable(options.server), " ",
        ExplainLoss(last.status, uses_tls, "start shardfeed-server there, or set --server or SHARDFEED_SERVER")));
  }
  return absl::UnavailableError(
      absl::StrCat(refusal_.ok() ? "" : absl::StrCat(refusal_.message(), ". Otherwise it has "), "lost the server at ",
                   Printable(options.server), ", which did not come back within ",
                   std::chrono::duration<double>(options.retry_timeout).count(), " s ",
                   ExplainLoss(last.status, uses_tls, "start it again"), ", and resume from the last batch's state"));
}

}  // namespace shardfeed
