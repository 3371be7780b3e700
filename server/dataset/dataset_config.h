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
#include "server/format/options.h"
#include "server/plan/order_spec.h"
#include "server/storage/file_system.h"
#include "shardfeed/view.h"

namespace shardfeed::server {

enum class LayoutKind : uint8_t { kRows, kObjects, kRecords, kWindows, kOffsets };

absl::string_view LayoutName(LayoutKind layout);
absl::StatusOr<LayoutKind> ParseLayout(absl::string_view name);

struct FieldConfig {
  std::string name;
  FilePatterns patterns;  // In place of the dataset's.
  FormatOptions options;  // Over the dataset's.
  std::optional<DefaultValue> default_value;
  std::optional<std::string> path;  // Within an object. By default the name, or for an attribute the object itself.
  std::optional<std::string> attribute;
  int64_t axis = 0;
  std::vector<int64_t> ragged;  // Dimensions of the stored arrays.
  bool per_object = false;
  bool unpack = false;
  bool mixed_labels = false;
  std::optional<std::string> offsets;
  std::optional<std::string> lengths;
  std::optional<uint64_t> window_offset;
  std::optional<uint64_t> window_length;

  std::string Path() const { return path.value_or(attribute ? "." : name); }
  bool operator==(const FieldConfig&) const = default;
};

// A field that is named for its path.
FieldConfig FieldAt(absl::string_view path);

// Exactly one of `list`, `fraction` and `except` is set.
struct SubsetConfig {
  std::optional<std::string> list;  // An array of names, indexes or booleans: in each file, or else in `file`.
  std::optional<std::string> file;
  std::optional<std::pair<double, double>> fraction;
  uint64_t seed = 0;
  std::optional<std::string> except;

  bool operator==(const SubsetConfig&) const = default;
};

// One with no sources is valid only if it sets nothing.
absl::Status ValidateMixture(const Mixture& mixture);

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
  std::map<std::string, SubsetConfig> subsets;
  std::vector<std::string> allow_folders;
  ShuffleSettings shuffle;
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
