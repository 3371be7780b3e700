#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_OBJECT_INFO_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_OBJECT_INFO_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "absl/strings/string_view.h"
#include "server/storage/url.h"

namespace shardfeed::server {

// What a store says of an object's version. Any part may be missing.
struct ObjectInfo {
  // By its Content-Encoding.
  enum class Encoding : uint8_t { kUnknown, kPlain, kCompressed, kUnsupported };

  std::optional<uint64_t> size;  // As it is stored.
  std::string etag;  // Without its quotes and its mark of weakness; or else the store's own name for the version.
  bool etag_is_weak = false;
  std::string modified;
  Encoding encoding = Encoding::kUnknown;
  bool is_redirected = false;

  // Each takes the text as a header or a listing has it.
  void SetEtag(absl::string_view text);
  void SetEncoding(absl::string_view text);

  bool tells_versions_apart() const { return !etag.empty() || !modified.empty(); }

  // Loading gives nothing for other bytes.
  std::string Save() const;
  static std::optional<ObjectInfo> Load(absl::string_view saved);
};

struct RemoteEntry {
  Url url;
  std::optional<ObjectInfo> info;  // If a listing gave it.
  bool is_key_store = false;
};

// By name within a folder. An object has its size and version if the listing gave them.
struct FolderContents {
  std::map<std::string, std::optional<ObjectInfo>> files;
  std::set<std::string> folders;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_OBJECT_INFO_H_
