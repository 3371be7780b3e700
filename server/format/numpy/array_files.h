#ifndef SHARDFEED_SERVER_FORMAT_NUMPY_ARRAY_FILES_H_
#define SHARDFEED_SERVER_FORMAT_NUMPY_ARRAY_FILES_H_

// Files that are one array: numpy's, and bare numbers. Errors name the file.
#include "absl/status/statusor.h"
#include "server/format/index.h"
#include "server/storage/byte_source.h"

namespace shardfeed::server {

inline constexpr char kSoleArray[] = "data";
inline constexpr absl::string_view kNpyMagic = "\x93NUMPY";

absl::StatusOr<FileIndex> IndexNpy(const ByteSource& source);
absl::StatusOr<FileIndex> IndexRaw(const ByteSource& source, const FormatOptions& options);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_NUMPY_ARRAY_FILES_H_
