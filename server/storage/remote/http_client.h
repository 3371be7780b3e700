#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_HTTP_CLIENT_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_HTTP_CLIENT_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/base/histogram.h"
#include "server/storage/remote/exchange.h"

namespace shardfeed::server {

// Since the daemon started.
struct HttpCounters {
  std::atomic<uint64_t> requests = 0;
  std::atomic<uint64_t> bytes = 0;
  std::atomic<uint64_t> retries = 0;
  std::atomic<uint64_t> twins = 0;
  std::atomic<uint64_t> failures = 0;  // Calls that were given up after their retries.

  Histogram answers;
};

// Where the requests for one object were last redirected. That address serves until it is refused, so the origin is
// asked once and not for each range. Only HttpClient looks inside.
class Redirect {
 public:
  // If one is expected, requests wait for the first to find it.
  explicit Redirect(bool is_expected) : is_expected_(is_expected) {}

 private:
  friend class HttpClient;

  struct Target {
    Url url;
    bool keeps_secrets;                     // It lies in the same origin.
    mutable std::atomic<int> failures = 0;  // In a row.
  };

  std::mutex mutex_;
  bool is_expected_;
  std::shared_ptr<const Target> target_;
};

struct HttpCall {
  std::string subject;  // What errors and the log call it.
  std::chrono::seconds retry_for;

  // Makes the request anew for each try, so that its signature is fresh.
  absl::FunctionRef<absl::StatusOr<HttpRequest>()> prepare;

  // Judges an answer that is neither a redirect nor a passing failure. Unavailable asks for another try.
  absl::FunctionRef<absl::Status(const HttpResponse&)> check;

  // If set, it is asked while the call is slow, which ends as Cancelled once it returns false.
  std::function<bool()> is_wanted;

  Redirect* redirect = nullptr;

  // Whether a rate limit that says when it ends is waited out, beside `retry_for`.
  bool waits_out_limits = false;
};

// Sees calls through: it reuses connections, follows redirects, sends stragglers again, waits out rate limits, and
// retries what may pass. Thread-safe.
class HttpClient {
 public:
  HttpClient();
  ~HttpClient();

  // Blocks. Errors from `prepare`, `check` and a sink come back as they are, and others start with the subject.
  absl::StatusOr<HttpResponse> Call(const HttpCall& call);

  // By origin, how much longer it has said to wait.
  std::map<std::string, std::chrono::seconds> RateLimits() const;

  const HttpCounters& counters() const { return counters_; }

 private:
  class Server;

  Server& ServerAt(const std::string& origin);
  absl::StatusOr<HttpResponse> Reach(const HttpCall& call, const HttpRequest& request, Server& server);
  absl::StatusOr<HttpResponse> Follow(const HttpCall& call, HttpRequest request, Server& server, bool hides_range,
                                      absl::FunctionRef<void(const Url& next, bool keeps_secrets)> on_redirect);
  absl::StatusOr<HttpResponse> SendWithinLimit(const HttpCall& call, const HttpRequest& request, Server& server);
  absl::StatusOr<HttpResponse> Send(const HttpCall& call, const HttpRequest& request, Server& server);

  mutable std::mutex mutex_;
  std::map<std::string, std::unique_ptr<Server>> servers_;
  HttpCounters counters_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_HTTP_CLIENT_H_
