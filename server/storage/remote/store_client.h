#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_STORE_CLIENT_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_STORE_CLIENT_H_

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "server/storage/remote/lister.h"
#include "server/storage/remote/network.h"
#include "server/storage/remote/settings.h"

namespace shardfeed::server {

class Store;

// Sends a dataset's requests, each to the store that its URL's scheme names. Thread-safe.
class StoreClient {
 public:
  using Check = absl::FunctionRef<absl::Status(const HttpResponse&)>;

  StoreClient(RemoteSettings settings, Network& network);
  ~StoreClient();

  Store& StoreOf(const Url& url) const { return *stores_.at(url.scheme); }

  // For a URL that the dataset's owner has named. It fails if a setting would then be for two kinds of store.
  absl::Status Trust(const Url& url);

  // `check` judges a success, a 412 or a 416; Unavailable asks for another try. Any other answer is an error that names
  // `subject` and says what to check: NotFound for a 404, and PermissionDenied for a 401 or 403.
  absl::StatusOr<HttpResponse> Send(const Url& subject, const HttpRequest& request, Check check,
                                    const std::function<bool()>& is_wanted = nullptr, Redirect* redirect = nullptr);

  // Whether an error from Send is such an answer.
  static bool IsRefusal(const absl::Status& status);
  static absl::Status AsRefusal(absl::Status status);

  // What to begin a request to some other service with, such as one that gives credentials.
  HttpRequest RequestTo(Url url) const;

  Revisions revisions() const;
  const RemoteSettings& settings() const { return settings_; }
  Network& network() const { return network_; }
  Lister& lister() { return lister_; }

 private:
  const RemoteSettings settings_;
  Network& network_;
  std::mutex mutex_;
  std::map<absl::string_view, std::string> takers_;  // The scheme that takes each setting.
  Lister lister_{*this};
  std::map<std::string, std::shared_ptr<Store>> stores_;  // By scheme.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_STORE_CLIENT_H_
