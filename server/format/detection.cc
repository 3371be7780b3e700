#include "server/format/detection.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/log.h"
#include "server/base/names.h"
#include "server/format/formats.h"
#include "server/storage/decoding.h"
#include "server/storage/file_system.h"
#include "server/storage/folder_listing.h"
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

// What libraries write beside a dataset. Hugging Face's caches hold other versions of its rows.
bool IsNote(absl::string_view name) {
  constexpr auto kNotes =
      std::to_array<absl::string_view>({"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"});
  return std::find(kNotes.begin(), kNotes.end(), name) != kNotes.end() ||
         (absl::StartsWith(name, "cache-") && absl::EndsWith(name, ".arrow"));
}

// It says what a folder holds, or under which terms. By themselves, such files are not its data.
bool IsAboutItsFolder(absl::string_view name) {
  constexpr auto kNames =
      std::to_array<absl::string_view>({"readme.txt", "license.txt", "licence.txt", "_info.json", "sizes.json"});
  return std::ranges::count(kNames, absl::AsciiStrToLower(name)) > 0;
}

// URLs that differ only in their queries are numbered.
absl::string_view WithoutNumber(absl::string_view name) {
  const size_t mark = name.find_last_not_of("0123456789");
  return mark != absl::string_view::npos && name[mark] == '?' ? name.substr(0, mark) : name;
}

struct Named {
  const Format* format = nullptr;
  int rank = 0;
};

Named ByEnding(absl::string_view name) {
  name = WithoutNumber(name);
  for (const Format* format : AllFormats()) {
    const absl::string_view stem = format->traits().may_be_compressed ? WithoutCompression(name) : name;
    for (const Format::Ending& ending : format->traits().endings) {
      if (absl::EndsWithIgnoreCase(stem, ending.text)) return {format, ending.rank};
    }
  }
  return {};
}

const Foreign* ForeignByEnding(absl::string_view name) {
  const auto found = std::find_if(kForeign.begin(), kForeign.end(), [name](const Foreign& each) {
    return !each.ending.empty() && absl::EndsWithIgnoreCase(WithoutCompression(WithoutNumber(name)), each.ending);
  });
  return found == kForeign.end() ? nullptr : &*found;
}

const Format& FormatOfFolders() {
  return **std::ranges::find_if(AllFormats(),
                                [](const Format* each) { return each->traits().is_typical_in_folder != nullptr; });
}

const Format& FormatOfKeyStores() {
  return **std::ranges::find_if(AllFormats(), [](const Format* each) { return !each->traits().marks.empty(); });
}

// A typical file speaks for taking its folder whole, and a data file against. What may be a note has no say.
int VoteForWhole(absl::string_view name) {
  if (FormatOfFolders().traits().is_typical_in_folder(name)) return 1;
  const int rank = ByEnding(name).rank;
  return rank == 1 || rank == Format::Ending::kArchiveRank ? -1 : 0;
}

bool IsWebPage(absl::string_view head) {
  const absl::string_view start = absl::StripLeadingAsciiWhitespace(absl::StripPrefix(head, kByteOrderMark));
  return absl::StartsWithIgnoreCase(start, "<!doctype html") || absl::StartsWithIgnoreCase(start, "<html");
}

// For a file that does not start as any served format's do.
absl::Status CheckServed(absl::string_view name, const std::string& head, const Format& expected,
                         const FormatOptions& options) {
  if (const Foreign* foreign = options.format || options.dtype ? nullptr : ForeignByEnding(name)) {
    return Unimplemented("it is ", foreign->what);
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

absl::string_view WithoutCompression(absl::string_view name) {
  for (const absl::string_view suffix : {".gz", ".gzip", ".zst", ".zstd", ".xz", ".bz2"}) {
    if (absl::EndsWithIgnoreCase(name, suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return name;
}

const Format& ExpectedFormat(absl::string_view name, const FormatOptions& options) {
  if (options.format) return FormatOf(*options.format);
  if (const Named named = ByEnding(name); named.format != nullptr) {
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

bool DataFolderRule::Allows(const Format& format) const {
  if (format_) return &format == &FormatOf(*format_);
  return has_dtype_ ? format.traits().companion.empty() : !format.traits().needs_dtype;
}

bool DataFolderRule::IsPart(absl::string_view folder) const {
  const size_t equals = folder.find('=');
  return equals != absl::string_view::npos && equals > 0 && folder[0] != '.';
}

bool DataFolderRule::IsOfInterest(absl::string_view name) const {
  const auto is_companion = [name](const Format* format) {
    return !format->traits().companion.empty() && absl::EndsWith(name, format->traits().companion);
  };
  return !FormatOfFolders().traits().is_typical_in_folder(name) &&
         (IsDataFile(name) || ForeignByEnding(name) != nullptr || std::ranges::any_of(AllFormats(), is_companion));
}

bool DataFolderRule::NamesKeyStore(absl::string_view folder) const {
  const Format* format = format_ ? &FormatOf(*format_) : ByEnding(folder).format;
  return format == &FormatOfKeyStores() && !absl::EndsWithIgnoreCase(folder, ".zip");
}

std::vector<std::string> DataFolderRule::KeyStoreMarks() const {
  return Allows(FormatOfKeyStores()) ? FormatOfKeyStores().traits().marks : std::vector<std::string>();
}

bool DataFolderRule::IsTypicalOfWhole(absl::string_view name) const {
  return FormatOfFolders().traits().is_typical_in_folder(name);
}

bool DataFolderRule::takes_folders_whole() const { return format_ == IdOf(FormatOfFolders()); }

bool DataFolderRule::GivesWay(absl::string_view name) const {
  return ByEnding(name).rank == Format::Ending::kArchiveRank;
}

// It looks at the first few names of the first few folders, so that a wrong path is refused quickly.
bool DataFolderRule::TakesWhole(FolderTree& tree) const {
  constexpr size_t kMostFolders = 32;
  constexpr size_t kNamesInFolder = 256;
  if (format_ || has_dtype_) return false;
  int64_t lead = 0;  // Of the typical files over data files.
  std::vector<std::string> folders = {""};
  for (size_t looked = 0; looked < kMostFolders && !folders.empty(); ++looked) {
    const std::string folder = std::move(folders.back());
    folders.pop_back();
    size_t names = 0;
    const auto look_at = [&](absl::string_view name, bool is_folder) {
      if (is_folder) {
        folders.push_back(absl::StrCat(folder, name, "/"));
      } else {
        lead += VoteForWhole(name);
      }
      return ++names < kNamesInFolder;
    };
    tree.ForEachName(folder, look_at).IgnoreError();
  }
  return lead > 0;
}

void DataFolderRule::WarnIfWhole(FolderTree& tree, const std::vector<std::string>& picked) const {
  constexpr size_t kMostTables = 8;
  if (picked.size() > kMostTables || !ByEnding(picked[0]).format->traits().is_table || !TakesWhole(tree)) return;
  LogWarning(absl::StrCat(Printable(picked[0]),
                          " is served, and not the pictures beside it; for those set 'format' (--format) to ",
                          FormatOfFolders().name(), ", and name their folder, or a table that names them"));
}

absl::Status DataFolderRule::Pick(std::vector<std::string>& names) const {
  std::map<std::pair<int, FormatId>, std::vector<std::string>> kinds;
  const std::set<std::string> all(names.begin(), names.end());
  for (std::string& name : std::exchange(names, {})) {
    const absl::string_view own = absl::string_view(name).substr(name.rfind('/') + 1);
    if (own[0] == '.' || IsNote(own)) continue;
    const Named named = ByEnding(own);
    if (named.format != nullptr && !named.format->traits().companion.empty() &&
        !all.contains(CompanionOf(name, *named.format))) {
      continue;
    }
    if (named.format != nullptr && Allows(*named.format) && (own == name || named.format->traits().has_parts)) {
      kinds[{named.rank, IdOf(*named.format)}].push_back(std::move(name));
    } else if (const Foreign* foreign = ForeignByEnding(own); foreign != nullptr && foreign_file_.empty()) {
      foreign_file_ = absl::StrCat(Quoted(name), " is ", foreign->what);
    }
  }
  std::erase_if(kinds,
                [this](const auto& kind) { return !format_ && std::ranges::all_of(kind.second, IsAboutItsFolder); });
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

bool DataFolderRule::IsDataFile(absl::string_view name) const { return ByEnding(name).format != nullptr; }

absl::Status DataFolderRule::NoneIn(absl::string_view folder) const {
  if (!foreign_file_.empty()) return NotFound(folder, ": no file in this folder can be served: ", foreign_file_);
  std::vector<absl::string_view> endings;
  for (const Format* format : AllFormats()) {
    for (const Format::Ending& ending : format->traits().endings) {
      if (Allows(*format)) endings.push_back(ending.text);
    }
  }
  if (endings.empty()) return NotFound(folder, ": it is no folder that holds files; name one without a glob");
  return NotFound(
      folder, ": no file in this folder ends in ", absl::StrJoin(endings, ", "),
      "; name the files with a glob, such as '**/*", endings[0], "' for those in subfolders",
      format_ ? ""
              : absl::StrCat(", or if each file is a sample set 'format' (--format) to ", FormatOfFolders().name()));
}

}  // namespace shardfeed::server
