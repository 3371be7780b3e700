// What a dataset says of how to read its files. docs/formats.md explains each setting.
#ifndef SHARDFEED_SERVER_FORMAT_OPTIONS_H_
#define SHARDFEED_SERVER_FORMAT_OPTIONS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "shardfeed/dtype.h"

namespace shardfeed::server {

// A format's place in the table of them.
enum class FormatId : uint8_t {};

struct StoredType {
  DType dtype = DType::kUint8;
  bool big_endian = false;

  std::string ToString() const;
  auto operator<=>(const StoredType&) const = default;
};

// "uint16", or numpy's short form, such as ">u2".
absl::StatusOr<StoredType> ParseStoredType(absl::string_view text);

using OptionValue = std::variant<bool, uint64_t, std::string, std::vector<std::string>>;

// A key of the configuration that belongs to a format.
struct OptionSpec {
  enum class Kind : uint8_t { kBool, kCount, kSize, kText, kTexts };

  absl::string_view name;
  Kind kind;
  // Checks what was written, and gives it its plainest form. Null if any value of the kind will do.
  absl::StatusOr<OptionValue> (*parse)(const OptionValue& written) = nullptr;
};

struct FormatOptions {
  std::optional<FormatId> format;
  std::optional<StoredType> dtype;
  std::map<std::string, OptionValue> own;  // By the names of the formats' OptionSpecs.

  template <typename T>
  std::optional<T> Get(const std::string& name) const {
    const auto found = own.find(name);
    return found == own.end() ? std::nullopt : std::optional(std::get<T>(found->second));
  }

  // These, with what they leave out taken from `base`.
  FormatOptions Over(const FormatOptions& base) const;

  auto operator<=>(const FormatOptions&) const = default;
};

// What stands in for a missing value, written as in JSON but for a string's quotes.
struct DefaultValue {
  enum class Kind : uint8_t { kString, kLiteral, kList };

  Kind kind = Kind::kString;
  std::string text;

  bool operator==(const DefaultValue&) const = default;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_OPTIONS_H_
