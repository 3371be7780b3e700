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

struct HttpCall {
  std::string subject;  // What errors and the log call it.
  std::chrono::seconds retry_for;

  // Makes the request anew for each try, so that its signature is fresh.
  absl::FunctionRef<absl::StatusOr<HttpRequest>()> prepare;

  // Judges an answer that is neither a redirect nor a passing failure. Unavailable asks for another try.
  absl::FunctionRef<absl::Status(const HttpResponse&)> check;

  // If set, it is asked while the call is slow, which ends as Cancelled once it returns false.
  std::function<bool()> is_wanted;
};

// Sees calls through: it reuses connections, follows redirects, sends stragglers again, and retries what may pass.
// Thread-safe.
class HttpClient {
 public:
  HttpClient();
  ~HttpClient();

  // Blocks. Errors from `prepare`, `check` and a sink come back as they are, and others start with the subject.
  absl::StatusOr<HttpResponse> Call(const HttpCall& call);

  const HttpCounters& counters() const { return counters_; }

 private:
  class Server;

  Server& ServerAt(const std::string& origin);
  absl::StatusOr<HttpResponse> Follow(const HttpCall& call, HttpRequest request, Server& server);
  absl::StatusOr<HttpResponse> Send(const HttpCall& call, const HttpRequest& request, Server& server);

  std::mutex mutex_;
  std::map<std::string, std::unique_ptr<Server>> servers_;
  HttpCounters counters_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_HTTP_CLIENT_H_
