#include "server/storage/hub/splits.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/log.h"
#include "server/base/names.h"
#include "server/storage/hub/dataset_card.h"
#include "server/storage/remote/remote_listing.h"

namespace shardfeed::server {
namespace {

using Files = std::map<std::string, std::optional<ObjectInfo>>;  // By path in the repository.

constexpr char kSamples[] = "samples";  // The kind of files that are each a sample, such as pictures.

absl::string_view BaseName(absl::string_view path) { return path.substr(path.rfind('/') + 1); }

template <typename Map>
std::vector<std::string> KeysOf(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& [key, value] : map) keys.push_back(key);
  return keys;
}

// What a repository holds beside its data. Hidden files match no wildcard anyway.
bool IsAboutRepository(absl::string_view path) {
  constexpr auto kNames = std::to_array<absl::string_view>(
      {"config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json", "dummy_data.zip"});
  const absl::string_view name = BaseName(path);
  return std::ranges::count(kNames, name) > 0 || !absl::StrContains(name, '.') || absl::EndsWith(name, ".md") ||
         absl::EndsWith(name, ".py") || absl::EndsWith(name, ".ipynb") ||
         absl::StrContains(absl::StrCat("/", path), "/__");
}

// Whether the word stands in the name between separators, or at its start; and at its end only if it `may_end`.
bool HasWord(absl::string_view name, absl::string_view word, bool may_end) {
  const auto parts = [](char letter) { return absl::ascii_isdigit(letter) || absl::StrContains("-._ ", letter); };
  for (size_t at = name.find(word); at != absl::string_view::npos; at = name.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || parts(name[at - 1])) && (end == name.size() ? may_end : parts(name[end]))) return true;
  }
  return false;
}

// The splits that a path has in the names of its folders, or else in its file's.
std::vector<std::string> SplitsNamedIn(absl::string_view path, bool in_folders) {
  const std::map<std::string, std::vector<absl::string_view>> words = {
      {"train", {"train", "training"}},
      {"validation", {"validation", "valid", "dev", "val"}},
      {"test", {"test", "testing", "eval", "evaluation"}}};
  std::vector<absl::string_view> names = absl::StrSplit(path, '/');
  in_folders ? names.pop_back() : void(names = {BaseName(path)});
  std::vector<std::string> splits;
  for (const auto& [split, own] : words) {
    for (const absl::string_view word : own) {
      if (std::ranges::any_of(names, [&](absl::string_view name) { return HasWord(name, word, in_folders); })) {
        splits.push_back(split);
      }
    }
  }
  return splits;
}

// As push_to_hub names its files.
std::vector<std::string> SplitOfShard(absl::string_view path) {
  constexpr absl::string_view kNumbers = "-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9]*.*";
  const absl::string_view name = BaseName(path);
  if (path != absl::StrCat("data/", name)) return {};
  for (size_t dash = name.find('-', 1); dash != absl::string_view::npos; dash = name.find('-', dash + 1)) {
    if (MatchesWildcard(kNumbers, name.substr(dash))) return {std::string(name.substr(0, dash))};
  }
  return {};
}

// By the first of these rules that fits any file. The files lie in `folder`.
std::map<std::string, Files> SplitByNames(const Files& files, const std::string& folder) {
  const std::array<std::vector<std::string> (*)(absl::string_view), 4> rules = {
      SplitOfShard, [](absl::string_view path) { return SplitsNamedIn(path, true); },
      [](absl::string_view path) { return SplitsNamedIn(path, false); },
      [](absl::string_view) { return std::vector<std::string>{"train"}; }};
  std::map<std::string, Files> splits;
  for (size_t i = 0; i < rules.size() && splits.empty(); ++i) {
    for (const auto& file : files) {
      for (const std::string& split : rules[i](absl::string_view(file.first).substr(folder.size()))) {
        splits[split].insert(file);
      }
    }
  }
  return splits;
}

class SplitFinder {
 public:
  SplitFinder(StoreClient& client, const Url& root, const FolderRule& rule)
      : client_(client), root_(root), rule_(rule) {}

  absl::StatusOr<std::vector<RemoteEntry>> Find() {
    SF_ASSIGN_OR_RETURN(const CardConfig config, ChooseConfig());
    if (!config.other_keys.empty()) {
      LogWarning(
          absl::StrCat(name_, ": its card's ", QuotedList(config.other_keys),
                       " for reading the files is not followed; check the fields, and set the format's own keys"));
    }
    Files files;
    if (config.splits.empty()) {
      SF_RETURN_IF_ERROR(AddMatches(config.folder + "**/*", files));
      if (files.empty()) return NotFound(name_, ": it holds no data; check the revision");
      std::map<std::string, Files> splits = SplitByNames(files, config.folder);
      SF_ASSIGN_OR_RETURN(const std::string split, ChooseSplit(KeysOf(splits)));
      return Commonest(splits[split]);
    }
    SF_ASSIGN_OR_RETURN(const std::string split, ChooseSplit(KeysOf(config.splits)));
    for (const std::string& pattern : config.splits.at(split)) {
      SF_RETURN_IF_ERROR(AddMatches(config.folder + pattern, files));
    }
    if (!files.empty()) return Commonest(files);
    return NotFound(name_, ": no file matches ", QuotedList(config.splits.at(split)),
                    ", as its card has them; name its files with a glob");
  }

 private:
  Url At(const std::string& path) const { return root_.WithPath(root_.path + path); }

  absl::StatusOr<std::string> ReadText(const std::string& path) const {
    constexpr uint64_t kLargestCard = 64 << 20;
    const auto check = [&](const HttpResponse& answer) {
      return answer.status == 200 && !answer.is_cut
                 ? absl::OkStatus()
                 : InvalidArgument(Printable(At(path).name()),
                                   ": it is too large for a card; name the files with a glob");
    };
    SF_ASSIGN_OR_RETURN(HttpResponse answer,
                        client_.Send(At(path), {.url = At(path), .body_limit = kLargestCard}, check));
    return std::move(answer.body);
  }

  absl::StatusOr<std::vector<CardConfig>> ReadConfigs() const {
    SF_ASSIGN_OR_RETURN(const FolderContents top, client_.lister().List({root_}));
    for (const std::string path : {".huggingface.yaml", "README.md"}) {
      if (!top.files.contains(path)) continue;
      SF_ASSIGN_OR_RETURN(const std::string text, ReadText(path));
      absl::StatusOr<std::vector<CardConfig>> configs = ReadCardConfigs(path == "README.md" ? FrontMatter(text) : text);
      if (!configs.ok()) return About(name_, configs.status());
      if (!configs->empty()) return configs;
    }
    const std::vector<std::string> parts = absl::StrSplit(root_.path, absl::ByAnyChar("/@"));
    if (top.files.contains(parts[2] + ".py")) {
      return Unimplemented(name_,
                           ": it is loaded by a script, which is never run; name its files with a glob, or the Hub's "
                           "copy in Parquet with @refs/convert/parquet/CONFIG/SPLIT/");
    }
    return std::vector<CardConfig>{{"default"}};
  }

  absl::StatusOr<CardConfig> ChooseConfig() const {
    SF_ASSIGN_OR_RETURN(const std::vector<CardConfig> configs, ReadConfigs());
    const std::optional<std::string> wanted = client_.settings().Get("config");
    std::vector<std::string> names;
    std::vector<const CardConfig*> chosen;
    for (const CardConfig& config : configs) {
      names.push_back(config.name);
      if (wanted ? config.name == wanted : configs.size() == 1 || config.name == "default" || config.is_default) {
        chosen.push_back(&config);
      }
    }
    if (chosen.size() == 1) return *chosen[0];
    const CardConfig& first = configs[0];
    const std::string glob =
        first.folder +
        (first.splits.empty() || first.splits.begin()->second.empty() ? "" : first.splits.begin()->second[0]);
    return InvalidArgument(
        name_, wanted ? ": it has no configuration " + Quoted(*wanted) : ": it has no one default configuration",
        "; set remote.config to one of ", QuotedList(names), ", or name its files, as in ", Quoted(At(glob).name()));
  }

  absl::StatusOr<std::string> ChooseSplit(const std::vector<std::string>& splits) const {
    const std::string wanted = client_.settings().Get("split").value_or(splits.size() == 1 ? splits[0] : "train");
    if (std::ranges::count(splits, wanted) > 0) return wanted;
    return InvalidArgument(name_, ": it has no split ", Quoted(wanted), "; set remote.split to one of ",
                           QuotedList(splits), ", or name its files with a glob");
  }

  absl::Status AddMatches(const std::string& written, Files& files) const {
    const std::string pattern = (std::filesystem::path("/") / written).lexically_normal().string().substr(1);
    const std::string folder = pattern.substr(0, pattern.rfind('/', pattern.find_first_of("*?[")) + 1);
    const std::vector<std::string> parts = absl::StrSplit(pattern.substr(folder.size()), '/');
    SF_ASSIGN_OR_RETURN(const FolderContents contents,
                        client_.lister().List({At(folder), "", parts.size() > 1 || parts[0] == "**"}));
    for (const auto& [name, info] : contents.files) {
      const std::vector<std::string> path = absl::StrSplit(name, '/');
      if (MatchesPath(parts, path) && (folder + name == pattern || !IsAboutRepository(name))) {
        files[folder + name] = info;
      }
    }
    return absl::OkStatus();
  }

  // Its ending without that of a compression; or else kSamples, or nothing. Those of JSON count as one.
  std::string KindOf(absl::string_view path) const {
    const std::string name = absl::AsciiStrToLower(BaseName(path));
    for (size_t dot = name.rfind('.'); dot != std::string::npos && dot > 0; dot = name.rfind('.', dot - 1)) {
      const std::string ending = name.substr(dot, name.find('.', dot + 1) - dot);
      if (rule_.IsDataFile(name.substr(dot))) return ending == ".jsonl" || ending == ".ndjson" ? ".json" : ending;
    }
    return rule_.IsTypicalOfWhole(name) ? kSamples : "";
  }

  absl::StatusOr<std::vector<RemoteEntry>> AsFolder(const Files& files) const {
    const std::string folder = CommonFolder(KeysOf(files));
    Files all;
    SF_RETURN_IF_ERROR(AddMatches(folder + "**/*", all));
    const auto other = std::ranges::find_if(all, [&](const auto& file) { return !files.contains(file.first); });
    if (other == all.end()) return std::vector<RemoteEntry>{{At(folder)}};
    return Unimplemented(
        name_, ": each file of the split is a sample, and those are served by the folder, but theirs also holds ",
        Quoted(other->first), "; name a folder, or with --format files a table that names the files");
  }

  // The files of the commonest kind; or if those are no format's, their folder.
  absl::StatusOr<std::vector<RemoteEntry>> Commonest(const Files& files) const {
    std::map<std::string, std::vector<std::string>> kinds;
    for (const auto& [path, info] : files) kinds[KindOf(path)].push_back(path);
    const auto rank = [](const auto& kind) {
      const bool is_metadata = std::ranges::all_of(
          kind.second, [](const std::string& path) { return absl::StartsWith(BaseName(path), "metadata."); });
      return std::tuple(!is_metadata, !kind.first.empty(), kind.second.size(), kind.first == ".parquet",
                        kind.first == ".arrow", kind.first == ".json", kind.first);
    };
    const auto& [ending, paths] = *std::ranges::max_element(kinds, {}, rank);
    if (ending.empty() || ending == kSamples || rule_.takes_folders_whole()) return AsFolder(files);
    if (paths.size() < files.size()) {
      const auto other = std::ranges::find_if(kinds, [&own = ending](const auto& kind) { return kind.first != own; });
      LogWarning(absl::StrCat(name_, ": it leaves out ", CountOf(files.size() - paths.size(), "file"),
                              " of other kinds, such as ", Quoted(other->second[0]), "; name those with a glob"));
    }
    std::vector<RemoteEntry> entries;
    for (const std::string& path : paths) entries.push_back({At(path), files.at(path)});
    return entries;
  }

  StoreClient& client_;
  const Url& root_;
  const FolderRule& rule_;
  const std::string name_ = Printable(root_.name().substr(0, root_.name().size() - 1));
};

}  // namespace

absl::StatusOr<std::vector<RemoteEntry>> FindSplit(StoreClient& client, const Url& root, const FolderRule& rule) {
  return SplitFinder(client, root, rule).Find();
}

}  // namespace shardfeed::server
