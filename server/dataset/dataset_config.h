// A dataset as its owner declares it. docs/configuration.md explains each setting.
#ifndef SHARDFEED_SERVER_DATASET_DATASET_CONFIG_H_
#define SHARDFEED_SERVER_DATASET_DATASET_CONFIG_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/convention/arrangement.h"
#include "server/format/options.h"
#include "server/plan/order_spec.h"
#include "server/storage/file_system.h"
#include "shardfeed/view.h"

namespace shardfeed::server {

// One with no sources is valid only if it sets nothing, or if its settings are for weights.
absl::Status ValidateMixture(const Mixture& mixture, bool is_weighted = false);

// Whether any of its weights or starts do.
bool CountsTokens(const Mixture& mixture);

struct DatasetConfig {
  std::string name;
  std::filesystem::path folder;  // What relative paths start from. Absolute.
  FilePatterns patterns;
  FormatOptions options;
  RemoteSettings remote;
  std::optional<LayoutKind> layout;
  std::optional<std::string> objects;
  std::vector<FieldConfig> fields;
  Window window;
  bool across_files = false;
  bool has_trajectories =
      false;  // Each index of the arrays' first dimension is an object, whose rows are along the second.
  std::optional<std::string> time;  // A field.
  std::optional<double> max_time_step;
  std::map<std::string, CoordinateChoice> select;  // By dimension.
  bool conventions = true;
  std::map<std::string, SubsetConfig> subsets;
  std::vector<std::string> allow_folders;
  ShuffleSettings shuffle;
  std::optional<uint64_t> rescan_seconds;
  Mixture mixture;  // With sources, in place of all else but the name and the shuffle.

  bool is_mixture() const { return !mixture.sources.empty(); }

  // The layout that is named, or that the other settings imply. Nothing if only the files can tell.
  std::optional<LayoutKind> ImpliedLayout() const;

  // Refuses settings that make no sense together, whatever the files.
  absl::Status Validate() const;

  bool operator==(const DatasetConfig&) const = default;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_DATASET_CONFIG_H_
