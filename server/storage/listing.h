#ifndef SHARDFEED_SERVER_STORAGE_LISTING_H_
#define SHARDFEED_SERVER_STORAGE_LISTING_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace shardfeed::server {

// The files that `patterns` name: absolute, each once, in natural order. A pattern that gives none is an error.
//
// A pattern is a file, a folder or a glob, relative to `base`. A folder gives the files directly in it that have an
// HDF5 extension. In a glob, `**` stands for any depth of folders, and does not follow links to folders.
absl::StatusOr<std::vector<std::string>> ListFiles(const std::vector<std::string>& patterns,
                                                   const std::filesystem::path& base);

// An absolute path with the links and dots among its folders resolved, as far as they exist. The file may be a link.
std::string ResolveFolders(const std::filesystem::path& path);

// The deepest folder that holds all of the absolute `files`, ending in '/'.
std::string CommonFolder(const std::vector<std::string>& files);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_LISTING_H_
