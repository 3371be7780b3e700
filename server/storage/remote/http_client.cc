#include "server/storage/remote/http_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <random>
#include <thread>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "server/base/log.h"
#include "server/storage/remote/stragglers.h"

namespace shardfeed::server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMostRedirects = 8;
constexpr std::chrono::milliseconds kFirstPause(50);
constexpr std::chrono::seconds kLongestPause(5);

// A host that has never taken a connection is likelier to be misspelt than to be down.
constexpr std::chrono::seconds kPatienceWithStranger(3);

bool MayPass(int status) { return status == 408 || status == 429 || (status / 100 == 5 && status != 501); }

Clock::duration RetryAfter(const HttpResponse& response) {
  const std::string text = response.Header("retry-after");
  int64_t seconds = 0;
  if (!absl::SimpleAtoi(text, &seconds)) seconds = curl_getdate(text.c_str(), nullptr) - time(nullptr);
  return std::chrono::seconds(std::clamp<int64_t>(seconds, 0, 86'400));
}

// From the t in `RateLimit: "resolvers";r=0;t=55`.
std::optional<std::chrono::seconds> RateLimitWait(const HttpResponse& response) {
  const std::string header = response.status == 429 ? response.Header("ratelimit") : "";
  for (absl::string_view part : absl::StrSplit(header, absl::ByAnyChar(";,"))) {
    part = absl::StripAsciiWhitespace(part);
    if (uint32_t seconds = 0; absl::ConsumePrefix(&part, "t=") && absl::SimpleAtoi(part, &seconds)) {
      return std::chrono::seconds(std::max<uint32_t>(seconds, 1));
    }
  }
  return std::nullopt;
}

// As stores answer to a signature that has expired.
bool MayHaveExpired(const HttpResponse& response) {
  return response.status == 400 || response.status == 403 || response.status == 410;
}

// Between half of the doubling pause and all of it.
Clock::duration Backoff(int failures) {
  const Clock::duration pause =
      std::min<Clock::duration>(kFirstPause * (1 << std::min(failures - 1, 10)), kLongestPause);
  std::random_device random;
  return Clock::duration(std::uniform_int_distribution<int64_t>(pause.count() / 2, pause.count())(random));
}

// False if the call is no longer wanted.
bool Pause(Clock::duration pause, const HttpCall& call) {
  for (const Clock::time_point end = Clock::now() + pause; Clock::now() < end;) {
    std::this_thread::sleep_for(std::min<Clock::duration>(end - Clock::now(), std::chrono::milliseconds(100)));
    if (call.is_wanted != nullptr && !call.is_wanted()) return false;
  }
  return true;
}

}  // namespace

// What is known of one origin.
class HttpClient::Server {
 public:
  std::unique_ptr<HttpSession> TakeSession() {
    std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::make_unique<HttpSession>();
    std::unique_ptr<HttpSession> session = std::move(idle_.back());
    idle_.pop_back();
    return session;
  }

  void KeepSession(std::unique_ptr<HttpSession> session) {
    std::lock_guard lock(mutex_);
    idle_.push_back(std::move(session));
  }

  void NoteSuccess() {
    std::lock_guard lock(mutex_);
    failing_since_.reset();
  }

  // Returns since when nothing has worked, so that calls which queue behind each other do not each wait out an outage.
  Clock::time_point NoteFailure(Clock::time_point now, const std::string& warning) {
    constexpr std::chrono::seconds kWarningInterval(10);
    std::lock_guard lock(mutex_);
    if (!failing_since_ || now - last_failure_ > 2 * kLongestPause) failing_since_ = now;
    last_failure_ = now;
    if (now >= next_warning_ && !warning.empty()) {
      next_warning_ = now + kWarningInterval;
      LogWarning(warning);
    }
    return *failing_since_;
  }

  Stragglers stragglers;
  std::atomic<bool> has_connected = false;
  std::atomic<Clock::time_point> limited_until;

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<HttpSession>> idle_;  // The last used is the likeliest to be connected.
  std::optional<Clock::time_point> failing_since_;
  Clock::time_point last_failure_;
  Clock::time_point next_warning_;
};

HttpClient::HttpClient() = default;
HttpClient::~HttpClient() = default;

HttpClient::Server& HttpClient::ServerAt(const std::string& origin) {
  std::lock_guard lock(mutex_);
  std::unique_ptr<Server>& server = servers_[origin];
  if (server == nullptr) server = std::make_unique<Server>();
  return *server;
}

std::map<std::string, std::chrono::seconds> HttpClient::RateLimits() const {
  std::map<std::string, std::chrono::seconds> waits;
  std::lock_guard lock(mutex_);
  for (const auto& [origin, server] : servers_) {
    const auto left = std::chrono::ceil<std::chrono::seconds>(server->limited_until.load() - Clock::now());
    if (left.count() > 0) waits[origin] = left;
  }
  return waits;
}

absl::StatusOr<HttpResponse> HttpClient::Call(const HttpCall& call) {
  constexpr int kFewestTries = 3;
  std::optional<Clock::time_point> first_failure;
  for (int failures = 1;; ++failures) {
    SF_ASSIGN_OR_RETURN(const HttpRequest request, call.prepare());
    const std::string origin = request.url.origin();
    Server& server = ServerAt(origin);
    absl::StatusOr<HttpResponse> response = Reach(call, request, server);
    absl::Status status = response.status();
    if (response.ok()) {
      status = MayPass(response->status) ? absl::UnavailableError(absl::StrCat("HTTP ", response->status))
                                         : call.check(*response);
    }
    if (!absl::IsAborted(status)) server.has_connected = true;
    if (status.ok()) {
      server.NoteSuccess();
      return response;
    }
    if (!absl::IsAborted(status) && !absl::IsUnavailable(status)) return status;

    const Clock::time_point now = Clock::now();
    const std::string cause = absl::StrCat(call.subject, ": ", origin, " fails (", status.message(), ")");
    const Clock::time_point outage = server.NoteFailure(now, failures > 1 ? cause + ", and is being tried again" : "");
    if (!first_failure) first_failure = now;
    const Clock::duration waited = now - (failures < kFewestTries ? *first_failure : std::min(*first_failure, outage));
    const Clock::duration asked = response.ok() ? RetryAfter(*response) : Clock::duration::zero();
    if (!server.has_connected && waited >= std::min(kPatienceWithStranger, call.retry_for)) {
      return FailedPrecondition(cause, "; check the address, and that this host can reach it");
    }
    if (waited + asked >= call.retry_for) {
      ++counters_.failures;
      return FailedPrecondition(cause, asked.count() > 0 ? ", and asks for a wait beyond the " : " after all of the ",
                                call.retry_for.count(),
                                " s allowed; check the server and the network, or raise remote.retry_seconds");
    }
    ++counters_.retries;
    if (!Pause(asked + Backoff(failures), call)) return absl::CancelledError("it is no longer wanted");
  }
}

absl::StatusOr<HttpResponse> HttpClient::Reach(const HttpCall& call, const HttpRequest& request, Server& server) {
  constexpr int kMostAddresses = 3;
  constexpr int kMostFailuresOfAddress = 4;
  if (call.redirect == nullptr) return Follow(call, request, server, false, [](const Url&, bool) {});
  Redirect& known = *call.redirect;
  std::shared_ptr<const Redirect::Target> target;  // The last that was tried.
  for (int tried = 1;; ++tried) {
    std::unique_lock lock(known.mutex_);
    if (known.target_ == target || (known.target_ && known.target_->failures >= kMostFailuresOfAddress)) {
      known.target_ = nullptr;
    }
    target = tried < kMostAddresses ? known.target_ : nullptr;
    if (target != nullptr) {
      lock.unlock();
      HttpRequest direct = request;
      direct.url = target->url;
      if (!target->keeps_secrets) direct.secret_headers.clear();
      absl::StatusOr<HttpResponse> response = SendWithinLimit(call, direct, server);
      const bool has_failed = !response.ok() || MayPass(response->status);
      target->failures = has_failed ? target->failures + 1 : 0;
      if (has_failed || response->status / 100 == 2) return response;
      continue;
    }
    const bool hides_range = known.is_expected_ && !request.is_signed && request.headers.contains("range");
    if (!known.is_expected_) lock.unlock();
    absl::StatusOr<HttpResponse> response =
        Follow(call, request, server, hides_range, [&](const Url& next, bool keeps_secrets) {
          if (!lock) lock.lock();
          known.is_expected_ = true;
          known.target_ = target = std::shared_ptr<const Redirect::Target>(new Redirect::Target{next, keeps_secrets});
          if (!keeps_secrets) lock.unlock();  // Within the origin, another hop is likely.
        });
    if (lock && response.ok() && response->status / 100 == 2) known.is_expected_ = response->was_redirected;
    if (tried == kMostAddresses || !response.ok() || !response->was_redirected || !MayHaveExpired(*response)) {
      return response;
    }
  }
}

// An origin may sign the range into the address that it gives, which is then good for no other. With `hides_range` it
// is told none, unless it turns out to have the bytes itself.
absl::StatusOr<HttpResponse> HttpClient::Follow(const HttpCall& call, HttpRequest request, Server& server,
                                                bool hides_range,
                                                absl::FunctionRef<void(const Url&, bool)> on_redirect) {
  bool keeps_secrets = true;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    absl::StatusOr<HttpResponse> response;
    if (hides_range && keeps_secrets) {
      HttpRequest bare = request;
      bare.headers.erase("range");
      bare.body_limit = 0;
      response = SendWithinLimit(call, bare, server);
    }
    if (!hides_range || !keeps_secrets || (response.ok() && response->status / 100 == 2)) {
      response = SendWithinLimit(call, request, server);
    }
    if (absl::IsAborted(response.status()) && !keeps_secrets) return About(request.url.origin(), response.status());
    const std::string location = response.ok() ? response->Header("location") : "";
    if (response.ok()) response->was_redirected = redirects > 0;
    if (location.empty() || response->status / 100 != 3 || !request.only_reads()) return response;
    absl::StatusOr<Url> next = ResolveLink(request.url, location);
    if (!next.ok() || next->is_bucket() || (request.url.scheme == "https" && next->scheme != "https")) {
      return FailedPrecondition(call.subject, ": it is redirected ",
                                next.ok() ? "to " + next->origin() + ", which is not secure" : "to no valid URL",
                                "; name the file by its final URL");
    }
    keeps_secrets &= next->origin() == request.url.origin();
    if (!keeps_secrets) request.secret_headers.clear();
    request.url = *std::move(next);
    on_redirect(request.url, keeps_secrets);
  }
  return FailedPrecondition(call.subject, ": its redirects go round in a circle; name the file by its final URL");
}

// Once an origin has told one request to wait, it is sent no other until then.
absl::StatusOr<HttpResponse> HttpClient::SendWithinLimit(const HttpCall& call, const HttpRequest& request,
                                                         Server& server) {
  constexpr std::chrono::hours kLongestWait(1);
  if (!call.waits_out_limits) return Send(call, request, server);
  const std::string origin = request.url.origin();
  std::atomic<Clock::time_point>& limited_until = ServerAt(origin).limited_until;
  for (const Clock::time_point start = Clock::now();;) {
    if (!Pause(limited_until.load() - Clock::now(), call)) return absl::CancelledError("it is no longer wanted");
    absl::StatusOr<HttpResponse> response = Send(call, request, server);
    const std::optional<std::chrono::seconds> wait = response.ok() ? RateLimitWait(*response) : std::nullopt;
    if (!wait) return response;
    const Clock::time_point now = Clock::now();
    if (now + *wait - start > kLongestWait) {
      ++counters_.failures;
      return ResourceExhausted(
          call.subject, ": the rate limit of ", origin,
          " (HTTP 429) keeps it waiting for over an hour; use a token with a higher limit, or try later");
    }
    ++counters_.retries;
    if (limited_until.exchange(now + *wait) <= now) {
      LogWarning(absl::StrCat(origin, " limits the rate of requests, so they wait for ", wait->count(),
                              " s; a token may raise the limit"));
    }
  }
}

absl::StatusOr<HttpResponse> HttpClient::Send(const HttpCall& call, const HttpRequest& given, Server& server) {
  HttpRequest request = given;
  bool sink_failed = false;
  if (given.sink != nullptr) {
    request.sink = [&](const HttpResponse& head, uint64_t offset, absl::string_view bytes) {
      counters_.bytes += bytes.size();
      absl::Status status = given.sink(head, offset, bytes);
      sink_failed = !status.ok();
      return status;
    };
  }
  const bool may_have_twin = request.sink == nullptr && request.only_reads();
  const uint64_t size = request.headers.contains("range") ? request.body_limit : 0;
  const auto advise = [&](Clock::duration elapsed, bool has_answer) {
    if (elapsed > std::chrono::seconds(1) && call.is_wanted != nullptr && !call.is_wanted()) {
      return HttpSession::Advice::kGiveUp;
    }
    if (!may_have_twin || !server.stragglers.TakeTwin(size, elapsed, has_answer)) return HttpSession::Advice::kWait;
    ++counters_.twins;
    ++counters_.requests;
    return HttpSession::Advice::kSendTwin;
  };
  std::unique_ptr<HttpSession> session = server.TakeSession();
  const Clock::time_point start = Clock::now();
  ++counters_.requests;
  absl::StatusOr<HttpResponse> response = session->Exchange(request, advise);
  const Clock::duration took = Clock::now() - start;
  server.KeepSession(std::move(session));
  if (!response.ok()) {
    return absl::IsFailedPrecondition(response.status()) && !sink_failed ? About(call.subject, response.status())
                                                                         : response.status();
  }
  if (may_have_twin && response->status / 100 == 2) server.stragglers.NoteAnswer(size, took);
  counters_.answers.Add(took);
  counters_.bytes += response->body.size();
  return response;
}

}  // namespace shardfeed::server
