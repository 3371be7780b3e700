#ifndef SHARDFEED_SERVER_STORAGE_HUB_HUB_ACCESS_H_
#define SHARDFEED_SERVER_STORAGE_HUB_HUB_ACCESS_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "server/storage/remote/settings.h"
#include "server/storage/url.h"

namespace shardfeed::server {

// Where the Hub is, and who asks it: by the settings, or else as Hugging Face's own libraries find them.
struct HubAccess {
  // The token's file is read anew.
  static absl::StatusOr<HubAccess> Find(const RemoteSettings& settings);

  Url endpoint;
  std::string token;   // Empty if there is none.
  std::string origin;  // Of the token, for people.
};

// Where those libraries keep their files.
std::filesystem::path HubHome();

// An owner's or a repository's.
bool IsHubName(absl::string_view word);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_HUB_HUB_ACCESS_H_
