#include "server/format/detection.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/numpy/array_files.h"
#include "server/storage/url.h"

namespace shardfeed::server {

Format ExpectedFormat(absl::string_view name, const FormatOptions& options) {
  return NamedFormat(name, options).value_or(options.dtype ? Format::kRaw : Format::kHdf5);
}

absl::StatusOr<Format> DetectFormat(const ByteSource& source, const FormatOptions& options) {
  const std::string name = Printable(source.name());
  const Format expected = ExpectedFormat(source.name(), options);
  SF_ASSIGN_OR_RETURN(const std::string head, source.ReadHead(64));
  const absl::string_view start = absl::StripLeadingAsciiWhitespace(absl::StripPrefix(head, kByteOrderMark));
  if ((absl::StartsWithIgnoreCase(start, "<!doctype html") || absl::StartsWithIgnoreCase(start, "<html")) &&
      (IsUrl(source.name()) || options.format != Format::kLines)) {
    return DataLoss(name, ": it is a web page, such as one to sign in or a folder's index; check the URL and its ",
                    "credentials, or if the page is the data serve a local copy with format = \"lines\"");
  }
  if (expected == Format::kRaw && options.skip_bytes) return expected;
  const bool is_npy = absl::StartsWith(head, kNpyMagic);
  if (is_npy || absl::StartsWith(head, "\x89HDF\r\n\x1a\n")) {
    const Format found = is_npy ? Format::kNpy : Format::kHdf5;
    if (options.format.value_or(found) == found) return found;
    return InvalidArgument(name, ": it is in the format '", FormatName(found), "', not '", FormatName(expected),
                           "'; remove 'format'");
  }
  if (!IsText(expected) && HasCompressedName(source.name())) {
    return Unimplemented(
        name,
        ": only the text formats may be compressed as a whole; unpack it, or if it is text set 'format' (--format)");
  }
  if (expected == Format::kRaw &&
      (absl::StartsWith(head, "\x1F\x8B\x08") || absl::StartsWith(head, "\x28\xB5\x2F\xFD"))) {
    return Unimplemented(name,
                         ": it starts as a gzip or zstd file does; unpack it, or if that is chance set skip_bytes = 0");
  }
  if (absl::StartsWith(head, "version https://git-lfs")) {
    return DataLoss(name, ": it is a Git LFS pointer, not the data; run `git lfs pull`");
  }
  constexpr std::pair<absl::string_view, absl::string_view> kOthers[] = {
      {"PK\3\4", "a zip archive, as .npz and .xlsx files are; unpack it, or export it as CSV"},
      {"PAR1\x15", "a Parquet file, which is not served; export it as JSON Lines or HDF5"},
      {"\xFD"
       "7zXZ",
       "compressed with xz; unpack it, or use gzip or zstd"},
      {"BZh91AY&SY", "compressed with bzip2; unpack it, or use gzip or zstd"}};
  for (const auto& [magic, what] : kOthers) {
    if (absl::StartsWith(head, magic)) return Unimplemented(name, ": it is ", what);
  }
  return expected;
}

}  // namespace shardfeed::server
