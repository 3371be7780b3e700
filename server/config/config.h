// The configuration file. docs/configuration.md lists its keys.
#ifndef SHARDFEED_SERVER_CONFIG_CONFIG_H_
#define SHARDFEED_SERVER_CONFIG_CONFIG_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/config/settings.h"
#include "server/dataset/dataset_config.h"
#include "server/transform/encoder.h"

namespace shardfeed::server {

struct Config {
  ServerSettings server;
  LimitSettings limits;
  std::vector<TokenizerConfig> tokenizers;
  std::vector<DatasetConfig> datasets;  // Valid, and in the file's order.
  std::optional<std::string> include;   // A folder of further files.
};

// Errors start with the file and the line.
absl::StatusOr<Config> ReadConfig(const std::filesystem::path& path);

// Adds the datasets and tokenizers of a file of the included folder.
absl::Status IncludeConfig(const std::filesystem::path& path, Config& config);

// A [dataset.NAME] table that ReadConfig turns back into the settings that `inspect` can suggest.
std::string FormatDatasetConfig(const DatasetConfig& config);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONFIG_CONFIG_H_
