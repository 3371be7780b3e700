#ifndef SHARDFEED_SERVER_FORMAT_ZARR_HIERARCHY_H_
#define SHARDFEED_SERVER_FORMAT_ZARR_HIERARCHY_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <string>

#include "server/storage/key_store.h"

namespace shardfeed::server {

inline constexpr char kVersion3Key[] = "zarr.json";
inline constexpr char kArrayKey[] = ".zarray";
inline constexpr char kGroupKey[] = ".zgroup";

// A group's or an array's metadata, as JSON.
struct ZarrNode {
  bool is_array = false;
  bool is_version_3 = false;
  std::string metadata;
  std::string attributes;
  std::string key;  // Of a file that is there for as long as it is.
};

// All of a store's metadata. It is read from the consolidated copy if there is one, and else by listing the groups. No
// array's folder is listed.
struct Hierarchy {
  // Errors name the store or its file. `items` may be null, and else counts the nodes.
  static absl::StatusOr<Hierarchy> Read(const KeyStore& keys, const ByteSource& store, std::atomic<uint64_t>* items);

  std::map<std::string, ZarrNode> nodes;  // By path. The root's is empty.
  uint64_t version = 0;                   // A hash of its files' versions.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ZARR_HIERARCHY_H_
