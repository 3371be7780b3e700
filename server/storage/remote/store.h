#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_STORE_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_STORE_H_

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "server/storage/remote/exchange.h"
#include "server/storage/remote/remote_object.h"

namespace shardfeed::server {

class StoreClient;

// By name within a folder. An object has its size and version if the listing gave them.
struct FolderContents {
  std::map<std::string, std::optional<ObjectInfo>> files;
  std::set<std::string> folders;
};

// What differs between kinds of remote store, as one dataset reaches them. Retries, the merging of ranges and the disk
// cache are shared. Thread-safe.
class Store {
 public:
  // One request, through all its tries. One thread at a time.
  class Call {
   public:
    virtual ~Call() = default;

    // Makes it a request for HTTP, with the dataset's credentials. Errors give the cause and the way out.
    virtual absl::Status Authorize(HttpRequest& request) = 0;

    // Learns from a refusal, and returns whether the request would now be sent in another way.
    virtual bool Reconsider(const HttpRequest& /*request*/, const HttpResponse& /*refusal*/) { return false; }

    virtual absl::Status Explain(const Url& subject, const HttpResponse& refusal) const = 0;
  };

  // What the user should check after each kind of refusal.
  struct Advice {
    std::string code;  // The store's own, if it gave one.
    std::string if_missing;
    std::string if_denied;  // It follows the answer directly.
    std::string otherwise;
    bool is_denial = false;  // Whatever the status.
  };

  virtual ~Store() = default;

  virtual std::unique_ptr<Call> Begin() = 0;

  // Lets the URL's origin have the dataset's secrets, since the dataset's owner has named it.
  virtual void Trust(const Url& /*url*/) {}

  // What tells files of one name apart, such as an endpoint. It holds no secret.
  virtual absl::StatusOr<std::string> Realm(const Url& url) = 0;

  // It may leave out names that do not begin with `start`. With `at_any_depth` it may give names with slashes in place
  // of folders. `client` sends its requests.
  virtual absl::StatusOr<FolderContents> List(StoreClient& client, const Url& folder, absl::string_view start,
                                              bool at_any_depth) = 0;

 protected:
  static constexpr uint64_t kLargestListing = 256 << 20;  // One page of it.

  static absl::Status CheckWhole(const HttpResponse& page);

  // NotFound for a 404, and PermissionDenied for a 401 or 403.
  static absl::Status Refusal(const Url& subject, const HttpResponse& response, const Advice& advice);
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_STORE_H_
