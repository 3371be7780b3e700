#include "server/format/formats.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/names.h"
#include "server/base/wire.h"

namespace shardfeed::server {
namespace {

// In the order of the enumeration.
constexpr auto kNames = std::to_array<absl::string_view>({"hdf5", "npy", "raw", "jsonl", "csv", "tsv", "lines"});

struct Extension {
  absl::string_view text;
  Format format;
  int rank;  // In a folder, those of a higher one are taken for notes beside the data.
};

// clang-format off
constexpr auto kExtensions = std::to_array<Extension>({
    {".h5", Format::kHdf5, 0}, {".hdf5", Format::kHdf5, 0}, {".hdf", Format::kHdf5, 0}, {".he5", Format::kHdf5, 0},
    {".h5ad", Format::kHdf5, 0}, {".loom", Format::kHdf5, 0}, {".mat", Format::kHdf5, 0}, {".nc", Format::kHdf5, 0},
    {".nc4", Format::kHdf5, 0}, {".nxs", Format::kHdf5, 0},
    {".npy", Format::kNpy, 1}, {".bin", Format::kRaw, 1}, {".raw", Format::kRaw, 1},
    {".jsonl", Format::kJsonl, 1}, {".ndjson", Format::kJsonl, 1}, {".csv", Format::kCsv, 1}, {".tsv", Format::kTsv, 1},
    {".json", Format::kJsonl, 2}, {".txt", Format::kLines, 3}});
// clang-format on

absl::string_view WithoutCompression(absl::string_view name) {
  for (const absl::string_view suffix : {".gz", ".gzip", ".zst", ".zstd"}) {
    if (absl::EndsWithIgnoreCase(name, suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return name;
}

const Extension* ExtensionOf(absl::string_view name) {
  // URLs that differ only in their queries are numbered.
  const size_t mark = name.find_last_not_of("0123456789");
  if (mark != absl::string_view::npos && name[mark] == '?') name = name.substr(0, mark);
  const auto found = std::find_if(kExtensions.begin(), kExtensions.end(), [&](const Extension& each) {
    return absl::EndsWithIgnoreCase(IsText(each.format) ? WithoutCompression(name) : name, each.text);
  });
  return found == kExtensions.end() ? nullptr : &*found;
}

// numpy's letter and size.
std::string ShortName(DType dtype) {
  return dtype == DType::kBool ? "b1" : absl::StrCat(DTypeName(dtype).substr(0, 1), DTypeSize(dtype));
}

}  // namespace

absl::string_view FormatName(Format format) { return kNames.at(static_cast<size_t>(format)); }

absl::StatusOr<Format> ParseFormat(absl::string_view name) {
  const auto found = std::find(kNames.begin(), kNames.end(), absl::AsciiStrToLower(name));
  if (found != kNames.end()) return static_cast<Format>(found - kNames.begin());
  return InvalidArgument(Quoted(name), " is not a format; choose from ", absl::StrJoin(kNames, ", "));
}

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
  const auto pick = [&](auto member) { return this->*member ? this->*member : base.*member; };
  using Self = FormatOptions;
  return {pick(&Self::format),   pick(&Self::dtype),      pick(&Self::skip_bytes),       pick(&Self::delimiter),
          pick(&Self::header),   pick(&Self::columns),    pick(&Self::quotes),           pick(&Self::decimal),
          pick(&Self::encoding), pick(&Self::skip_lines), pick(&Self::keeps_blank_lines)};
}

std::string FormatOptions::Key(Format of_file) const {
  std::string key;
  const auto add = [&](const auto&... options) { ((key += options ? "+" + ToWire(*options) : "-"), ...); };
  if (of_file == Format::kRaw) add(format, skip_bytes, dtype ? std::optional(dtype->ToString()) : std::nullopt);
  if (IsText(of_file)) {
    add(format, delimiter, header, columns, quotes, decimal, encoding, skip_lines, keeps_blank_lines);
  }
  return key.empty() ? key : absl::StrCat(FormatName(of_file), key);
}

bool HasCompressedName(absl::string_view name) { return WithoutCompression(name) != name; }

std::optional<Format> NamedFormat(absl::string_view name, const FormatOptions& options) {
  if (options.format) return options.format;
  if (const Extension* extension = ExtensionOf(name)) return extension->format;
  return std::nullopt;
}

absl::Status DataFolderRule::Pick(std::vector<std::string>& names) const {
  std::map<std::pair<int, Format>, std::vector<std::string>> kinds;
  for (std::string& name : std::exchange(names, {})) {
    const Extension* extension = ExtensionOf(name);
    if (name[0] != '.' && extension != nullptr && Allows(extension->format)) {
      kinds[{extension->rank, extension->format}].push_back(std::move(name));
    }
  }
  if (kinds.empty()) return absl::OkStatus();
  auto& [kind, first] = *kinds.begin();
  if (const auto next = std::next(kinds.begin()); next != kinds.end() && next->first.first == kind.first) {
    return InvalidArgument("it holds data in several formats, such as ", Quoted(first[0]), " and ",
                           Quoted(next->second[0]), "; choose one with 'format' (--format), or with a glob");
  }
  names = std::move(first);
  SortNaturally(names);
  // Unpacking a file often leaves both, and every sample would then come twice.
  std::map<absl::string_view, absl::string_view> by_stem;
  for (const std::string& name : names) {
    if (const auto [other, added] = by_stem.emplace(WithoutCompression(name), name); !added) {
      return InvalidArgument("it holds both ", Quoted(other->second), " and ", Quoted(name),
                             "; choose with a glob, or remove one");
    }
  }
  return absl::OkStatus();
}

bool DataFolderRule::IsDataFile(absl::string_view name) const { return ExtensionOf(name) != nullptr; }

absl::Status DataFolderRule::NoneIn(absl::string_view folder) const {
  std::vector<absl::string_view> endings;
  for (const Extension& extension : kExtensions) {
    if (Allows(extension.format)) endings.push_back(extension.text);
  }
  return NotFound(folder, ": no file in this folder ends in ", absl::StrJoin(endings, ", "),
                  "; name the files with a glob, such as '**/*", endings[0], "' for those in subfolders");
}

}  // namespace shardfeed::server
