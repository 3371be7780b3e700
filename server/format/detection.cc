#include "server/format/detection.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/names.h"
#include "server/format/formats.h"
#include "server/storage/decoding.h"
#include "server/storage/file_system.h"
#include "server/storage/url.h"

namespace shardfeed::server {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kLfsPointer = "version https://git-lfs";

// A kind of file that is not served.
struct Foreign {
  absl::string_view ending;  // Empty if only its magic tells.
  std::string_view magic;    // Empty if it has none that bare numbers or text might not have too.
  absl::string_view what;
  size_t magic_offset = 0;
};

constexpr absl::string_view kClassicNetcdf = "a netCDF-3 file, which is not served; convert it with `nccopy -k nc4`";

constexpr auto kForeign = std::to_array<Foreign>({
    {".zip", "PK\3\4",
     "a zip archive, as .xlsx files are; unpack it, or if it holds arrays set 'format' (--format) to npz or zarr"},
    {"", "CDF\1", kClassicNetcdf},
    {"", "CDF\2", kClassicNetcdf},
    {"", "CDF\5", kClassicNetcdf},
    {"", "MATLAB 5.0 MAT-file", "a MATLAB file from before version 7.3, which is not served; save it with -v7.3"},
    {".xlsx", "", "a spreadsheet; export it as CSV"},
    {".7z", "7z\xBC\xAF\x27\x1C", "a 7-Zip archive; unpack it"},
    {"", "ustar\0"sv, "a tar archive; set 'format' (--format) to tar, or unpack it", 257},
    {"", "ustar  \0"sv, "a tar archive; set 'format' (--format) to tar, or unpack it", 257},
    {".avro", "Obj\1", "an Avro file, which is not served; convert it"},
    {".orc", "", "an ORC file, which is not served; convert it"},
    {".sqlite", "SQLite format 3\0"sv, "an SQLite database; export its table"},
    {".tfrecord", "", "a TFRecord file, which is not served; convert it"},
    {".safetensors", "", "a safetensors file, which is not served; save its arrays as .npy files"},
    {".pkl", "", "a Python pickle, which is never loaded; save its contents in another format"},
    {".lance", "", "a Lance file, which is not served; convert it"},
    {".mds", "", "a Mosaic shard, which is not served; convert it"},
});

// URLs that differ only in their queries are numbered.
absl::string_view WithoutNumber(absl::string_view name) {
  const size_t mark = name.find_last_not_of("0123456789");
  return mark != absl::string_view::npos && name[mark] == '?' ? name.substr(0, mark) : name;
}

bool IsWebPage(absl::string_view head) {
  const absl::string_view start = absl::StripLeadingAsciiWhitespace(absl::StripPrefix(head, kByteOrderMark));
  return absl::StartsWithIgnoreCase(start, "<!doctype html") || absl::StartsWithIgnoreCase(start, "<html");
}

// For a file that does not start as any served format's do.
absl::Status CheckServed(absl::string_view name, const std::string& head, const Format& expected,
                         const FormatOptions& options) {
  if (const absl::string_view foreign = ForeignByEnding(name); !foreign.empty() && !options.format && !options.dtype) {
    return Unimplemented("it is ", foreign);
  }
  if (!options.format && !options.dtype && FormatOfFolders().traits().is_typical_in_folder(name)) {
    return InvalidArgument("it is a picture, and those are served by the folder; name that, without a glob");
  }
  if (!expected.traits().may_be_compressed && WithoutCompression(name) != name) {
    return Unimplemented(
        "only text and tars may be compressed as a whole; unpack it, or if it is text set 'format' (--format)");
  }
  SF_RETURN_IF_ERROR(expected.CheckStart(head));
  if (head.starts_with(kLfsPointer)) {
    return DataLoss("it is a Git LFS pointer, not the data; run `git lfs pull`");
  }
  for (const Foreign& foreign : kForeign) {
    const std::string_view at = std::string_view(head).substr(std::min(head.size(), foreign.magic_offset));
    if (!foreign.magic.empty() && at.starts_with(foreign.magic)) return Unimplemented("it is ", foreign.what);
  }
  return absl::OkStatus();
}

}  // namespace

NamedFormat ByEnding(absl::string_view name) {
  name = WithoutNumber(name);
  for (const Format* format : AllFormats()) {
    const absl::string_view stem = format->traits().may_be_compressed ? WithoutCompression(name) : name;
    for (const Format::Ending& ending : format->traits().endings) {
      if (absl::EndsWithIgnoreCase(stem, ending.text)) return {format, ending.rank};
    }
  }
  return {};
}

absl::string_view ForeignByEnding(absl::string_view name) {
  const auto found = std::find_if(kForeign.begin(), kForeign.end(), [name](const Foreign& each) {
    return !each.ending.empty() && absl::EndsWithIgnoreCase(WithoutCompression(WithoutNumber(name)), each.ending);
  });
  return found == kForeign.end() ? "" : found->what;
}

const Format& FormatOfFolders() {
  return **std::ranges::find_if(AllFormats(),
                                [](const Format* each) { return each->traits().is_typical_in_folder != nullptr; });
}

const Format& FormatOfKeyStores() {
  return **std::ranges::find_if(AllFormats(), [](const Format* each) { return !each->traits().marks.empty(); });
}

absl::string_view WithoutCompression(absl::string_view name) {
  for (const absl::string_view suffix : {".gz", ".gzip", ".zst", ".zstd", ".xz", ".bz2"}) {
    if (absl::EndsWithIgnoreCase(name, suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return name;
}

const Format& ExpectedFormat(absl::string_view name, const FormatOptions& options) {
  if (options.format) return FormatOf(*options.format);
  if (const NamedFormat named = ByEnding(name); named.format != nullptr) {
    if (named.format->traits().companion.empty() || !options.dtype) return *named.format;
  }
  for (const Format* format : AllFormats()) {
    if (options.dtype && format->traits().needs_dtype) return *format;
  }
  return *AllFormats()[0];
}

absl::StatusOr<const Format*> DetectFormat(const ByteSource& source, const FormatOptions& options) {
  const std::string name = Printable(source.name());
  if (source.folder() != nullptr) return &FormatOfFolders();
  if (source.keys() != nullptr) return &FormatOfKeyStores();
  const Format& expected = ExpectedFormat(source.name(), options);
  SF_ASSIGN_OR_RETURN(const std::string head, source.ReadHead(512));
  if (IsWebPage(head) && (IsUrl(source.name()) || !options.format || !expected.traits().may_be_web_page)) {
    return DataLoss(name, ": it is a web page, such as one to sign in or a folder's index; check the URL and its ",
                    "credentials, or if the page is the data serve a local copy with format = \"lines\"");
  }
  if (expected.TakesAnyStart(options) || (expected.traits().starts_with_name && !head.starts_with(kLfsPointer))) {
    return &expected;
  }
  for (const Format* found : AllFormats()) {
    if (found->traits().magic.empty() || !absl::StartsWith(head, found->traits().magic)) continue;
    if (!options.format || found == &expected) return found;
    return InvalidArgument(name, ": it is in the format '", found->name(), "', not '", expected.name(),
                           "'; remove 'format'");
  }
  SF_RETURN_IF_ERROR(About(name, CheckServed(source.name(), head, expected, options)));
  return &expected;
}

std::string CompanionOf(absl::string_view name, const Format& format) {
  return absl::StrCat(name.substr(0, name.rfind('.')), format.traits().companion);
}

void ReplaceCompanions(FileSystem& system, const FormatOptions& options, std::vector<std::string>& names) {
  bool has_replaced = false;
  for (const Format* format : AllFormats()) {
    const absl::string_view companion = format->traits().companion;
    if (companion.empty() || (options.format ? options.format != IdOf(*format) : options.dtype.has_value())) continue;
    for (std::string& name : names) {
      if (!absl::EndsWith(name, companion)) continue;
      std::string own = absl::StrCat(absl::StripSuffix(name, companion), format->traits().endings[0].text);
      if (!options.format && !system.OpenAsStored(own).ok()) continue;
      name = std::move(own);
      has_replaced = true;
    }
  }
  if (!has_replaced) return;
  SortNaturally(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
}

}  // namespace shardfeed::server
