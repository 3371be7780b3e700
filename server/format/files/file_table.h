#ifndef SHARDFEED_SERVER_FORMAT_FILES_FILE_TABLE_H_
#define SHARDFEED_SERVER_FORMAT_FILES_FILE_TABLE_H_

#include <memory>
#include <string>

#include "server/format/files/files_index.h"
#include "server/storage/folder_source.h"

namespace shardfeed::server {

// A table, in any format, one of whose columns names files in a folder. `opening` is that folder's.
class FileTable {
 public:
  static std::vector<OptionSpec> Specs();

  // Nothing if the file is no table.
  static std::optional<std::string> FolderOf(absl::string_view file, const FormatOptions& options);
  static std::string OptionsKey(const FormatOptions& options);

  // Errors name the table.
  static absl::StatusOr<std::unique_ptr<const Shard>> Index(const Opening& opening);

  // As LoadWithFormat.
  static absl::StatusOr<std::unique_ptr<const Shard>> Load(const Opening& opening, absl::string_view saved);

  // Finds each row's file. Errors name the row.
  static absl::StatusOr<FilesIndex> Match(const Opening& opening, const Shard& table,
                                          TableWriter<FilesIndex::Row>& rows);
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_FILES_FILE_TABLE_H_
