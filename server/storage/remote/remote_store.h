#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_STORE_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_STORE_H_

#include <functional>
#include <mutex>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/storage/remote/network.h"
#include "server/storage/remote/s3_account.h"
#include "server/storage/remote/settings.h"

namespace shardfeed::server {

// Sends a dataset's requests, to S3 or any HTTP server, with its credentials. Thread-safe.
class RemoteStore {
 public:
  using Check = absl::FunctionRef<absl::Status(const HttpResponse&)>;

  RemoteStore(RemoteSettings settings, Network& network)
      : settings_(std::move(settings)), network_(network), account_(settings_, network.client) {}

  // Lets an HTTP origin have the dataset's token and headers.
  void Trust(const Url& url);

  // `check` judges a success, a 412 or a 416; Unavailable asks for another try. Any other answer is an error that names
  // `subject` and says what to check: NotFound for a 404, and PermissionDenied for a 401 or 403.
  absl::StatusOr<HttpResponse> Send(const Url& subject, const HttpRequest& request, Check check,
                                    const std::function<bool()>& is_wanted = nullptr);

  // Whether an error from Send is such an answer.
  static bool IsRefusal(const absl::Status& status);

  // What tells files of one name apart: S3's endpoint, or a hash of a query and of the headers. It holds no secret.
  absl::StatusOr<std::string> Realm(const Url& url);

  Network& network() const { return network_; }

 private:
  absl::Status AddHttpSecrets(HttpRequest& request);

  const RemoteSettings settings_;
  Network& network_;
  S3Account account_;
  std::mutex mutex_;
  std::set<std::string> trusted_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_STORE_H_
