#ifndef SHARDFEED_SERVER_FORMAT_DETECTION_H_
#define SHARDFEED_SERVER_FORMAT_DETECTION_H_

#include "absl/status/statusor.h"
#include "server/format/formats.h"
#include "server/storage/byte_source.h"

namespace shardfeed::server {

// The format that a file is expected to have, without reading it.
Format ExpectedFormat(absl::string_view name, const FormatOptions& options);

// The format that it does have. Its first bytes overrule its name, and show kinds of file that are not served, which
// would otherwise be read as text or as bare numbers. Errors name the file.
absl::StatusOr<Format> DetectFormat(const ByteSource& source, const FormatOptions& options);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_DETECTION_H_
