#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_OBJECT_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_OBJECT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/storage/cached_copy.h"
#include "server/storage/remote/store_client.h"

namespace shardfeed::server {

// The requests that read one version of an object. Each blocks, and fails as Changed() if there is another by now.
// Thread-safe.
class RemoteObject {
 public:
  RemoteObject(std::shared_ptr<StoreClient> store, Url url, ObjectInfo info)
      : store_(std::move(store)),
        url_(std::move(url)),
        info_(std::move(info)),
        redirect_(std::make_shared<Redirect>(info_.is_redirected)) {}

  const Url& url() const { return url_; }
  const ObjectInfo& info() const { return info_; }

  // Nothing if the server ignores ranges.
  absl::StatusOr<std::optional<std::string>> Get(ByteSpan bytes, const std::function<bool()>& is_wanted) const;
  absl::Status GetWhole(ByteSink sink) const;
  absl::Status Recheck() const;  // It tries only once.

  static bool IsChanged(const absl::Status& status);

 private:
  Store& store() const { return store_->StoreOf(url_); }
  absl::Status Changed(absl::string_view how = "was replaced") const;
  absl::Status CheckVersion(const ObjectInfo& now) const;
  absl::StatusOr<HttpResponse> Send(HttpRequest request, StoreClient::Check check,
                                    const std::function<bool()>& is_wanted) const;

  const std::shared_ptr<StoreClient> store_;
  const Url url_;
  const ObjectInfo info_;
  const std::shared_ptr<Redirect> redirect_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_OBJECT_H_
