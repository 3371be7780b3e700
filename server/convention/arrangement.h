// How arrays make up samples, as a configuration declares it or a convention implies it.
#ifndef SHARDFEED_SERVER_CONVENTION_ARRANGEMENT_H_
#define SHARDFEED_SERVER_CONVENTION_ARRANGEMENT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "server/format/options.h"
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
  std::vector<std::string> stack;  // In place of `path`: arrays that become its channels.
  std::optional<int64_t> channel_axis;

  std::string Path() const { return path.value_or(attribute ? "." : name); }
  bool operator==(const FieldConfig&) const = default;
};

// A field that is named for its path.
FieldConfig FieldAt(absl::string_view path);

// Some of a dimension's coordinates: those listed, or else those within the bounds. Text is a date or a name.
struct CoordinateChoice {
  using Value = std::variant<double, std::string>;

  std::vector<Value> values;
  std::optional<Value> from;
  std::optional<Value> to;

  bool operator==(const CoordinateChoice&) const = default;
};

// Exactly one of `list`, `fraction`, `except`, `share`, `where` and `period` is set.
struct SubsetConfig {
  std::optional<std::string> list;  // An array of names, indexes or booleans: in each file, or else in `file`.
  std::optional<std::string> file;
  std::optional<std::pair<double, double>> fraction;
  uint64_t seed = 0;
  std::optional<std::string> except;
  std::optional<std::pair<double, double>> share;
  bool by_file = false;
  std::optional<std::string> by_field;
  std::optional<std::string> where;
  std::optional<CoordinateChoice> period;

  bool operator==(const SubsetConfig&) const = default;
};

struct Arrangement {
  std::optional<LayoutKind> layout;
  std::optional<std::string> objects;
  std::vector<FieldConfig> fields;
  Window window;
  std::map<std::string, SubsetConfig> subsets;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_ARRANGEMENT_H_
