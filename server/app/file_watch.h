#ifndef SHARDFEED_SERVER_APP_FILE_WATCH_H_
#define SHARDFEED_SERVER_APP_FILE_WATCH_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace shardfeed::server {

// A folder's files that end in .toml, by name, without the hidden ones that editors and Kubernetes leave.
absl::StatusOr<std::vector<std::string>> TomlFilesIn(const std::string& folder);

// Notices when small files change, or which of those a folder has. It compares their contents, so it also sees a
// symbolic link that is swapped, as Kubernetes does, and works on any file system. One thread at a time.
class FileWatch {
 public:
  // Call just before the file is read.
  void Add(const std::string& path);

  // Whether a file has changed, and none has since the call before, so that their writer has likely finished.
  bool HasSettledAfterChange();

 private:
  struct Versions {
    uint64_t read;
    uint64_t seen;
  };

  std::map<std::string, Versions> files_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_APP_FILE_WATCH_H_
