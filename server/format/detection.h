// Which format a file has.
#ifndef SHARDFEED_SERVER_FORMAT_DETECTION_H_
#define SHARDFEED_SERVER_FORMAT_DETECTION_H_

#include <string>
#include <vector>

#include "server/format/format.h"

namespace shardfeed::server {

class FileSystem;

struct NamedFormat {
  const Format* format = nullptr;
  int rank = 0;  // Of its ending.
};
NamedFormat ByEnding(absl::string_view name);

// What a file is, if its ending shows a kind that is not served. Otherwise empty.
absl::string_view ForeignByEnding(absl::string_view name);

// The one whose samples are a folder's files, and the one that finds a folder's files by key.
const Format& FormatOfFolders();
const Format& FormatOfKeyStores();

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

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_DETECTION_H_
