// Which files are data, and in which format.
#ifndef SHARDFEED_SERVER_FORMAT_DETECTION_H_
#define SHARDFEED_SERVER_FORMAT_DETECTION_H_

#include <optional>
#include <string>
#include <vector>

#include "server/format/format.h"
#include "server/storage/listing.h"

namespace shardfeed::server {

class FileSystem;

// The format that a file is expected to have, without reading it.
const Format& ExpectedFormat(absl::string_view name, const FormatOptions& options);

// The format that it does have. Its first bytes overrule its name, and show kinds of file that are not served, which
// would otherwise be read as text or as bare numbers. Errors name the file.
absl::StatusOr<const Format*> DetectFormat(const ByteSource& source, const FormatOptions& options);

// Without an ending such as ".gz".
absl::string_view WithoutCompression(absl::string_view name);

// The file that goes with one of a format that has companions.
std::string CompanionOf(absl::string_view name, const Format& format);

// A user may name either file of such a pair, or both. This leaves the one that the format opens.
void ReplaceCompanions(FileSystem& system, const FormatOptions& options, std::vector<std::string>& names);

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

#endif  // SHARDFEED_SERVER_FORMAT_DETECTION_H_
