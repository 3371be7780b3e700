#ifndef SHARDFEED_SERVER_DATASET_FILE_CHOICE_H_
#define SHARDFEED_SERVER_DATASET_FILE_CHOICE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "server/base/hash.h"

namespace shardfeed::server {

// Some of a dataset's files, by the sorted hashes of their names, and of the listings of those that are folders.
using Manifest = std::vector<uint64_t>;

inline uint64_t HashOfName(absl::string_view name) { return StableHash().AddText(name).value(); }

// What one opening of a dataset with rescan_seconds has found.
struct Scan {
  std::vector<uint64_t> seen;  // Sorted hashes of each file's name and version,
  uint64_t taken = 0;          // and one of all that are not left out.
  uint64_t left_out = 0;
  std::string first_cause;
};

// Which of the files that a configuration names are opened. By default all.
struct FileChoice {
  const Manifest* only = nullptr;
  Scan* scan = nullptr;           // If set, files that are not whole are left out.
  const Scan* earlier = nullptr;  // If set, so are those that have come or changed since.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_FILE_CHOICE_H_
