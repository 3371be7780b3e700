#ifndef SHARDFEED_SERVER_STORAGE_LISTING_H_
#define SHARDFEED_SERVER_STORAGE_LISTING_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardfeed::server {

class FolderTree;

// Which of a folder's files are its data.
class FolderRule {
 public:
  virtual ~FolderRule() = default;

  // Whether a subfolder's files are offered to Pick too, as "SUBFOLDER/NAME".
  virtual bool IsPart(absl::string_view /*folder*/) const { return false; }

  // Whether Pick has any use for a file. Others are not held meanwhile.
  virtual bool IsOfInterest(absl::string_view /*name*/) const { return true; }

  // Narrows the names of a folder's files. An error gives the cause and the way out.
  virtual absl::Status Pick(std::vector<std::string>& names) const = 0;

  virtual bool IsDataFile(absl::string_view name) const = 0;

  // Whether a folder of this name is one file, whose parts are found by key; and the names of files that make it so.
  virtual bool NamesKeyStore(absl::string_view /*folder*/) const { return false; }
  virtual std::vector<std::string> KeyStoreMarks() const { return {}; }

  virtual bool IsTypicalOfWhole(absl::string_view /*name*/) const { return false; }

  // Whether every folder is taken whole, as one source; and whether one that has no data files is.
  virtual bool takes_folders_whole() const { return false; }
  virtual bool TakesWhole(FolderTree& /*tree*/) const { return false; }

  // Whether a folder that could be taken whole is, though this file of it has been picked.
  virtual bool GivesWay(absl::string_view /*name*/) const { return false; }

  // For a folder of which these files have been picked, though it could be taken whole.
  virtual void WarnIfWhole(FolderTree& /*tree*/, const std::vector<std::string>& /*picked*/) const {}

  // The error for a folder that has none.
  virtual absl::Status NoneIn(absl::string_view folder) const = 0;
};

// The local files that a pattern names, as absolute paths in any order. There is at least one.
//
// A pattern is a file, a folder or a glob, relative to `base`. In a glob, `**` stands for any depth of folders, and
// does not follow links to folders.
absl::StatusOr<std::vector<std::string>> ListFiles(const std::string& pattern, const std::filesystem::path& base,
                                                   const FolderRule& rule);

// An absolute path with the links and dots among its folders resolved, as far as they exist. The file may be a link.
std::string ResolveFolders(const std::filesystem::path& path);

// The deepest folder that holds all of the files, ending in '/'. Empty if they are not all local, or not all remote.
std::string CommonFolder(const std::vector<std::string>& files);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_LISTING_H_
