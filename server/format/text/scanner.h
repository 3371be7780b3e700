#ifndef SHARDFEED_SERVER_FORMAT_TEXT_SCANNER_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_SCANNER_H_

#include <memory>

#include "absl/status/status.h"
#include "server/format/indexed_file.h"
#include "server/storage/disk_cache.h"

namespace shardfeed::server {

// The one column of a file of lines.
inline constexpr char kLineColumn[] = "text";

// Reads all of file.source, and sets file.index and file.text. Errors name the file and the line.
absl::Status IndexText(Format format, const FormatOptions& options, DiskCache& cache, IndexedFile& file);

// Sets file.text, for an index that was cached.
absl::Status OpenText(const FormatOptions& options, DiskCache& cache, IndexedFile& file);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_SCANNER_H_
