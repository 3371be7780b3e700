#include "server/storage/hub/dataset_card.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/storage/decoding.h"

namespace shardfeed::server {
namespace {

std::vector<std::string> OneOrSeveral(const YAML::Node& node) {
  return node.IsSequence() ? node.as<std::vector<std::string>>() : std::vector{node.as<std::string>()};
}

// It throws where a node is not of its kind.
CardConfig ReadCardConfig(const YAML::Node& node) {
  constexpr auto kKnown = std::to_array<absl::string_view>(
      {"config_name", "default", "data_dir", "data_files", "description", "version", "features"});
  CardConfig config{node["config_name"].as<std::string>(), node["default"].as<bool>(false)};
  if (const YAML::Node folder = node["data_dir"]; folder && !folder.IsNull()) {
    config.folder = (std::filesystem::path("/") / folder.as<std::string>() / "").lexically_normal().string().substr(1);
  }
  const YAML::Node files = node["data_files"];
  if (files && files.IsSequence() && files.size() > 0 && files[0].IsMap()) {
    for (const YAML::Node& split : files) config.splits[split["split"].as<std::string>()] = OneOrSeveral(split["path"]);
  } else if (files && !files.IsNull()) {
    config.splits["train"] = OneOrSeveral(files);
  }
  for (const auto& entry : node) {
    if (auto key = entry.first.as<std::string>(); std::ranges::count(kKnown, key) == 0) {
      config.other_keys.push_back(std::move(key));
    }
  }
  return config;
}

}  // namespace

std::string FrontMatter(absl::string_view readme) {
  std::string yaml;
  bool has_begun = false;
  for (const absl::string_view line :
       absl::StrSplit(absl::StripLeadingAsciiWhitespace(absl::StripPrefix(readme, kByteOrderMark)), '\n')) {
    const bool is_fence = absl::StripTrailingAsciiWhitespace(line) == "---";
    if (is_fence == std::exchange(has_begun, true)) return yaml;
    if (!is_fence) absl::StrAppend(&yaml, line, "\n");
  }
  return "";
}

absl::StatusOr<std::vector<CardConfig>> ReadCardConfigs(const std::string& yaml) {
  try {
    const YAML::Node card = YAML::Load(yaml);
    std::vector<CardConfig> configs;
    if (!card.IsMap() || !card["configs"] || card["configs"].IsNull()) return configs;
    for (const YAML::Node& config : card["configs"].as<std::vector<YAML::Node>>()) {
      configs.push_back(ReadCardConfig(config));
    }
    return configs;
  } catch (const YAML::Exception& error) {
    return InvalidArgument("the configs in its card can't be read (", Printable(error.msg),
                           "); name its files with a glob");
  }
}

}  // namespace shardfeed::server
