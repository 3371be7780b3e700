#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_LISTING_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_LISTING_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/storage/listing.h"
#include "server/storage/remote/remote_object.h"

namespace shardfeed::server {

// The objects that a URL names: itself, those in it as a folder, or those that match it as a glob. There is at least
// one. A name that has a data file's extension is taken for a file without asking.
absl::StatusOr<std::vector<RemoteEntry>> ListRemote(StoreClient& store, const Url& pattern, const FolderRule& rule);

// Both are cut at their slashes. `**` stands for any depth of folders.
bool MatchesPath(std::span<const std::string> pattern, std::span<const std::string> path);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_REMOTE_LISTING_H_
