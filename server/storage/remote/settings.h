#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_SETTINGS_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_SETTINGS_H_

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace shardfeed::server {

// A key of a dataset's `remote` table that belongs to some stores. docs/remote.md explains each.
struct StoreKey {
  enum class Kind : uint8_t { kText, kSwitch, kPath };

  absl::string_view name;
  Kind kind = Kind::kText;
};

// What the names of revisions stand for, such as a branch's commit.
using Revisions = std::map<std::string, std::string>;

// How a dataset reaches its remote files. Paths are absolute.
struct RemoteSettings {
  std::map<std::string, std::string> own;  // By the names of the StoreKeys. A switch is "true" or "false".
  std::map<std::string, std::string> headers;
  std::optional<std::string> ca_file;
  uint64_t timeout_seconds = 20;
  uint64_t retry_seconds = 120;
  Revisions revisions;  // Those that are settled already, when an earlier version is opened again.

  std::optional<std::string> Get(const std::string& name) const {
    const auto found = own.find(name);
    return found == own.end() ? std::nullopt : std::optional(found->second);
  }

  bool Has(const std::string& name) const { return own.contains(name); }
  bool IsOn(const std::string& name) const { return Get(name) == "true"; }

  auto operator<=>(const RemoteSettings&) const = default;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_SETTINGS_H_
