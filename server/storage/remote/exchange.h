// One HTTP request and its answer, with no retry or redirect.
#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_EXCHANGE_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_EXCHANGE_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/storage/url.h"

namespace shardfeed::server {

using Headers = std::map<std::string, std::string>;  // By name in lower case.

struct HttpResponse {
  int status = 0;
  Headers headers;
  std::string body;
  bool is_cut = false;  // The body was over its limit, and is not all here.
  bool was_redirected = false;

  // Empty if there is no such header.
  std::string Header(const std::string& name) const;
};

struct HttpRequest {
  std::string method = "GET";
  Url url;
  Headers headers;
  Headers secret_headers;  // For the origin of `url` alone.
  std::string body;
  std::string ca_file;
  std::chrono::seconds timeout{20};  // To connect, and for any silence after that.
  uint64_t body_limit = 0;           // Of a success. That of any other answer is cut at 64 KiB.

  // If set, it takes the body of a 200 piece by piece, and `body_limit` does not apply.
  std::function<absl::Status(const HttpResponse& head, uint64_t offset, absl::string_view bytes)> sink;
  bool shuns_proxy = false;
  bool is_signed = false;  // So no header may be left out.

  // Any other is sent only once at a time, and follows no redirect, since its body is a secret.
  bool only_reads() const { return method == "GET" || method == "HEAD"; }
};

// Keeps connections open from one request to the next. One thread at a time.
class HttpSession {
 public:
  // Asked now and then while a request runs, with the time since it was sent and whether any answer has come.
  enum class Advice : uint8_t { kWait, kSendTwin, kGiveUp };
  using Adviser = absl::FunctionRef<Advice(std::chrono::steady_clock::duration, bool has_answer)>;

  HttpSession();
  ~HttpSession();

  // A twin is sent at most once, and the first of the two to be answered counts. The error is Unavailable if another
  // try may work, Aborted if no connection could be made, and Cancelled on kGiveUp. It gives the cause, but no place.
  absl::StatusOr<HttpResponse> Exchange(const HttpRequest& request, Adviser advise);

 private:
  class Transfer;

  void* multi_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_EXCHANGE_H_
