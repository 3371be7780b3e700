#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_SETTINGS_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_SETTINGS_H_

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace shardfeed::server {

// How a dataset reaches its remote files. docs/remote.md explains each setting. Paths are absolute.
struct RemoteSettings {
  std::optional<std::string> endpoint;
  std::optional<std::string> region;
  std::optional<bool> path_style;
  std::optional<std::string> profile;
  std::optional<std::string> access_key_id;
  std::optional<std::string> secret_access_key;
  std::optional<std::string> session_token;
  bool anonymous = false;

  std::optional<std::string> bearer_token;
  std::optional<std::string> bearer_token_file;
  std::map<std::string, std::string> headers;

  std::optional<std::string> ca_file;
  uint64_t timeout_seconds = 20;
  uint64_t retry_seconds = 120;

  auto operator<=>(const RemoteSettings&) const = default;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_SETTINGS_H_
