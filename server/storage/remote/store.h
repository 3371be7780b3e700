#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_STORE_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_STORE_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/storage/remote/exchange.h"
#include "server/storage/remote/object_info.h"
#include "server/storage/remote/settings.h"

namespace shardfeed::server {

class FolderRule;
class StoreClient;

// A folder to list. Names that do not begin with `start` may be left out. With `at_any_depth` there may be names with
// slashes in place of folders.
struct ListingRequest {
  Url folder;
  std::string start;
  bool at_any_depth = false;
};

struct ListingPage : FolderContents {
  std::string next;  // Empty if it is the last.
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

  explicit Store(StoreClient& client) : client_(client) {}
  virtual ~Store() = default;

  virtual std::unique_ptr<Call> Begin() = 0;

  // Lets the URL's origin have the dataset's secrets, since the dataset's owner has named it.
  virtual void Trust(const Url& /*url*/) {}

  // Whether one of its files may name another, which is then read with the dataset's credentials.
  virtual bool MayLeadTo(const Url& /*from*/, const Url& /*to*/) const { return true; }

  // What tells files of one name apart, such as an endpoint. It holds no secret.
  virtual absl::StatusOr<std::string> Realm(const Url& url) = 0;

  // `token` is empty, or else an earlier page's `next`.
  virtual absl::StatusOr<ListingPage> ListPage(const ListingRequest& request, const std::string& token) = 0;

  // If a URL names a whole dataset, whose store knows which its files are: those, or one folder that is to be taken
  // whole, whose path ends in '/'. Otherwise none.
  virtual absl::StatusOr<std::vector<RemoteEntry>> FindDataset(const Url& /*url*/, const FolderRule& /*rule*/) {
    return std::vector<RemoteEntry>();
  }

  // --- Versions. By default they go by HTTP's own headers.

  // It blocks. `is_wanted` is as in an HttpCall.
  virtual absl::StatusOr<ObjectInfo> Stat(const Url& url, const std::function<bool()>& is_wanted);

  // Makes a request for an object's bytes good for this version alone; and what its answer says of the version.
  virtual void Tie(HttpRequest& request, const ObjectInfo& info) const;
  virtual ObjectInfo InfoOf(const HttpResponse& response) const;

  // Whether each URL is settled on a revision, which never changes; the one for a URL; and all that have been so far.
  virtual bool is_immutable() const { return false; }
  virtual absl::StatusOr<std::string> RevisionOf(const Url& /*url*/) { return ""; }
  virtual Revisions revisions() const { return {}; }

 protected:
  static constexpr uint64_t kLargestListing = 256 << 20;  // One page of it.

  static absl::Status CheckWhole(const HttpResponse& page);

  // NotFound for a 404, and PermissionDenied for a 401 or 403.
  static absl::Status Refusal(const Url& subject, const HttpResponse& response, const Advice& advice);

  StoreClient& client_;
};

// For a StoreKind.
template <typename Own>
std::unique_ptr<Store> MakeStore(StoreClient& client) {
  return std::make_unique<Own>(client);
}

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_STORE_H_
