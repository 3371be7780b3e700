#include "server/storage/remote/object_info.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "server/base/wire.h"

namespace shardfeed::server {

void ObjectInfo::SetEtag(absl::string_view text) {
  // One without quotes can't be sent back as it came.
  etag_is_weak = absl::ConsumePrefix(&text, "W/") || !absl::StartsWith(text, "\"");
  etag = std::string(absl::StripSuffix(absl::StripPrefix(text, "\""), "\""));
}

// Uploaders also write such things as "utf-8" and "aws-chunked" there.
void ObjectInfo::SetEncoding(absl::string_view text) {
  const std::string names = absl::AsciiStrToLower(text);
  encoding = absl::StrContains(names, "gzip") || absl::StrContains(names, "zstd") ? Encoding::kCompressed
             : names == "br" || names == "deflate"                                ? Encoding::kUnsupported
                                                                                  : Encoding::kPlain;
}

std::string ObjectInfo::Save() const {
  return absl::StrCat(ToWire(size ? *size + 1 : 0), ToWire(etag), ToWire(etag_is_weak), ToWire(modified),
                      ToWire(encoding), ToWire(is_redirected));
}

std::optional<ObjectInfo> ObjectInfo::Load(absl::string_view saved) {
  ObjectInfo info;
  uint64_t size = 0;
  if (!TakeWire(saved, size) || !TakeWire(saved, info.etag) || !TakeWire(saved, info.etag_is_weak) ||
      !TakeWire(saved, info.modified) || !TakeWire(saved, info.encoding) || !FromWire(saved, info.is_redirected)) {
    return std::nullopt;
  }
  if (size > 0) info.size = size - 1;
  return info;
}

}  // namespace shardfeed::server
