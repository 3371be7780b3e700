#ifndef SHARDFEED_SERVER_FORMAT_DATA_FOLDER_RULE_H_
#define SHARDFEED_SERVER_FORMAT_DATA_FOLDER_RULE_H_

#include <optional>
#include <string>
#include <vector>

#include "server/format/format.h"
#include "server/storage/listing.h"

namespace shardfeed::server {

// A folder's data is its files of the given format, or else of the one format that is likeliest to be data. One thread
// at a time.
class DataFolderRule : public FolderRule {
 public:
  explicit DataFolderRule(const FormatOptions& options) : format_(options.format), has_dtype_(options.dtype) {}

  bool IsPart(absl::string_view folder) const override;
  bool IsOfInterest(absl::string_view name) const override;
  absl::Status Pick(std::vector<std::string>& names) const override;
  bool IsDataFile(absl::string_view name) const override;
  bool NamesKeyStore(absl::string_view folder) const override;
  std::vector<std::string> KeyStoreMarks() const override;
  bool IsTypicalOfWhole(absl::string_view name) const override;
  bool takes_folders_whole() const override;
  bool TakesWhole(FolderTree& tree) const override;
  bool GivesWay(absl::string_view name) const override;
  void WarnIfWhole(FolderTree& tree, const std::vector<std::string>& picked) const override;
  absl::Status NoneIn(absl::string_view folder) const override;

 private:
  bool Allows(const Format& format) const;

  const std::optional<FormatId> format_;
  const bool has_dtype_;
  mutable std::string foreign_file_;  // One that was passed over, and what it is.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_DATA_FOLDER_RULE_H_
