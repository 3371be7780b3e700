// Text as people store it, turned into plain UTF-8.
#ifndef SHARDFEED_SERVER_STORAGE_DECODING_H_
#define SHARDFEED_SERVER_STORAGE_DECODING_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/storage/cached_copy.h"

namespace shardfeed::server {

inline constexpr absl::string_view kByteOrderMark = "\xEF\xBB\xBF";

enum class TextEncoding : uint8_t {
  kUnicode,  // UTF-8, or UTF-16 if its first bytes say so.
  kWindows1252,
};

// Why the file's bytes are not the text's, such as "it is compressed"; empty if they are.
absl::StatusOr<std::string> WhyDecoded(const ByteSource& source, TextEncoding encoding);

// Undoes any compression, which it tells by the first bytes, and then the encoding. UTF-8 is passed on unchecked.
absl::Status ReadAsUtf8(const ByteSource& source, TextEncoding encoding, ByteSink sink);

// `code` is a Unicode scalar value.
void AppendUtf8(uint32_t code, std::string& out);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_DECODING_H_
