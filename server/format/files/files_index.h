#ifndef SHARDFEED_SERVER_FORMAT_FILES_FILES_INDEX_H_
#define SHARDFEED_SERVER_FORMAT_FILES_FILES_INDEX_H_

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "server/format/format.h"
#include "server/storage/folder_listing.h"

namespace shardfeed::server {

// By its ending, as torchvision's ImageFolder tells.
bool IsPictureName(absl::string_view name);

// Which of a folder's files are samples, and their classes.
struct FilesIndex {
  struct Row {
    uint64_t entry;  // In the listing.
    int64_t label;
  };

  static FilesIndex Build(const FolderListing& listing, TableWriter<Row>& rows);

  // Makes an entry the next sample, of the last class.
  void Add(const FolderListing& listing, uint64_t entry, TableWriter<Row>& rows, StableHash& hash);

  std::string column;  // That names the files, if a table does.
  bool are_pictures = false;
  std::vector<std::string> classes;  // Empty if the folder is flat.
  uint64_t bytes = 0;
  uint64_t shortest = UINT64_MAX;
  uint64_t longest = 0;
  uint64_t path_bytes = 0;
  uint64_t longest_path = 0;
  uint64_t left_out = 0;
  std::string first_left_out;
  uint64_t checksum = 0;  // Of the samples' paths, sizes and labels.

  auto Fields() {
    return std::tie(column, are_pictures, classes, bytes, shortest, longest, path_bytes, longest_path, left_out,
                    first_left_out, checksum);
  }
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_FILES_FILES_INDEX_H_
