#include "server/format/data_folder_rule.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/log.h"
#include "server/base/names.h"
#include "server/format/detection.h"
#include "server/format/formats.h"
#include "server/storage/folder_listing.h"

namespace shardfeed::server {
namespace {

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

// A typical file speaks for taking its folder whole, and a data file against. What may be a note has no say.
int VoteForWhole(absl::string_view name) {
  if (FormatOfFolders().traits().is_typical_in_folder(name)) return 1;
  const int rank = ByEnding(name).rank;
  return rank == 1 || rank == Format::Ending::kArchiveRank ? -1 : 0;
}

}  // namespace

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
         (IsDataFile(name) || !ForeignByEnding(name).empty() || std::ranges::any_of(AllFormats(), is_companion));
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
    const NamedFormat named = ByEnding(own);
    if (named.format != nullptr && !named.format->traits().companion.empty() &&
        !all.contains(CompanionOf(name, *named.format))) {
      continue;
    }
    if (named.format != nullptr && Allows(*named.format) && (own == name || named.format->traits().has_parts)) {
      kinds[{named.rank, IdOf(*named.format)}].push_back(std::move(name));
    } else if (const absl::string_view foreign = ForeignByEnding(own); !foreign.empty() && foreign_file_.empty()) {
      foreign_file_ = absl::StrCat(Quoted(name), " is ", foreign);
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
