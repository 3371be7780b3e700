#ifndef SHARDFEED_SERVER_FORMAT_LINK_TARGETS_H_
#define SHARDFEED_SERVER_FORMAT_LINK_TARGETS_H_

#include <filesystem>
#include <set>
#include <string>

#include "absl/status/statusor.h"

namespace shardfeed::server {

// Where the names that are stored in a dataset's files may lead: into the allowed folders, and never from a remote file
// to a local one or to another host. Names are as in a FileSystem.
class LinkTargets {
 public:
  void Allow(const std::string& folder);

  // Allows the file's folder, and if `has_links` that of a symbolic link's target too.
  void AllowBeside(const std::string& file, bool has_links);

  // Errors give the cause and the way out.
  absl::StatusOr<std::string> Locate(const std::string& from, const std::string& stored_name) const;

 private:
  absl::StatusOr<std::string> LocateRemote(const std::string& from, const std::filesystem::path& stored) const;

  std::set<std::filesystem::path> folders_;
  std::set<std::string> urls_;  // Each ends in '/'.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_LINK_TARGETS_H_
