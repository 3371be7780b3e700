#ifndef SHARDFEED_SERVER_STORAGE_DECOMPRESSION_H_
#define SHARDFEED_SERVER_STORAGE_DECOMPRESSION_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/storage/cached_copy.h"

namespace shardfeed::server {

// How much of a file's start tells whether it is compressed.
inline constexpr uint64_t kCompressionHead = 10;

// By gzip, zstd, xz or bzip2.
bool IsCompressed(absl::string_view head);

// Hands `output` the file's contents in order, expanded if they are compressed. Joined streams are read as one.
absl::Status ReadExpanded(const ByteSource& source, absl::FunctionRef<absl::Status(absl::string_view)> output);

// The same, with the offset of each piece.
absl::Status ExpandInto(const ByteSource& source, ByteSink sink);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_DECOMPRESSION_H_
