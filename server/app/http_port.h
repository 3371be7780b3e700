#ifndef SHARDFEED_SERVER_APP_HTTP_PORT_H_
#define SHARDFEED_SERVER_APP_HTTP_PORT_H_

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "server/rpc/authenticator.h"
#include "server/rpc/tls.h"

namespace shardfeed::server {

// Answers GET requests on a thread of its own, until the process ends.
class HttpPort {
 public:
  struct Answer {
    int status;
    std::string text;
    const char* type = "text/plain; version=0.0.4; charset=utf-8";
  };

  using Handler = std::function<Answer(const std::string& path, const Proof& proof)>;

  explicit HttpPort(Handler handler) : handler_(std::move(handler)) {}

  // For later connections. The first call comes before Start, if any does.
  void SetTls(const Tls& tls);

  // Returns the address, with the port that was picked.
  absl::StatusOr<std::string> Start(const std::string& address);

 private:
  struct Callbacks;

  std::shared_ptr<ssl_ctx_st> context();

  const Handler handler_;
  std::mutex mutex_;
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_APP_HTTP_PORT_H_
