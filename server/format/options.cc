#include "server/format/options.h"

#include "absl/strings/match.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

// numpy's letter and size.
std::string ShortName(DType dtype) {
  return dtype == DType::kBool ? "b1" : absl::StrCat(DTypeName(dtype).substr(0, 1), DTypeSize(dtype));
}

}  // namespace

std::string StoredType::ToString() const { return big_endian ? ">" + ShortName(dtype) : std::string(DTypeName(dtype)); }

absl::StatusOr<StoredType> ParseStoredType(absl::string_view text) {
  absl::string_view name = text;
  const bool big_endian = absl::StartsWith(name, ">");
  if (!name.empty() && absl::StrContains("<>|=", name[0])) name.remove_prefix(1);
  for (auto number = uint8_t{0}; number <= static_cast<uint8_t>(DType::kBytes); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (name == DTypeName(dtype) || (DTypeSize(dtype) > 0 && name == ShortName(dtype))) {
      return StoredType{dtype, big_endian && DTypeSize(dtype) > 1};
    }
  }
  return InvalidArgument(Quoted(text), " is not a type; give numpy's name, such as uint16, float32 or ",
                         DTypeName(DType::kString), ", or a form such as '>u2' for big-endian numbers");
}

FormatOptions FormatOptions::Over(const FormatOptions& base) const {
  FormatOptions merged{format ? format : base.format, dtype ? dtype : base.dtype, own};
  merged.own.insert(base.own.begin(), base.own.end());
  return merged;
}

}  // namespace shardfeed::server
