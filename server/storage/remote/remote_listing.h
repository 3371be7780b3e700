#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_LISTING_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_LISTING_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/storage/listing.h"
#include "server/storage/remote/remote_object.h"

namespace shardfeed::server {

struct RemoteEntry {
  Url url;
  std::optional<ObjectInfo> info;  // If the listing gave it.
};

// The objects that a URL names: itself, those in it as a folder, or those that match it as a glob. There is at least
// one.  A name that has a data file's
// extension is taken for a file without asking.
absl::StatusOr<std::vector<RemoteEntry>> ListRemote(StoreClient& store, const Url& pattern, const FolderRule& rule);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_LISTING_H_
