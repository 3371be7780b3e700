// Reading TOML values into settings. Errors give the line, the key and the way out.
#ifndef SHARDFEED_SERVER_CONFIG_TOML_READERS_H_
#define SHARDFEED_SERVER_CONFIG_TOML_READERS_H_

#include <toml++/toml.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

// Reads one value, or says what is wrong with it.
using Reader = std::function<absl::Status(const toml::node&)>;
using Keys = std::vector<std::pair<std::string, Reader>>;

// Puts the line before an error that has none yet.
absl::Status AtLine(const toml::source_region& where, absl::string_view subject, const absl::Status& status);
absl::Status Expected(absl::string_view what, const toml::node& node);

// Visits the entries in the order in which they are written.
absl::Status ForEachEntry(const toml::node& node,
                          const std::function<absl::Status(const std::string&, const toml::node&)>& visit);
absl::Status ReadTable(const toml::node& node, Keys keys, const Keys& more = {});

absl::Status Read(const toml::node& node, std::string& out);
absl::Status Read(const toml::node& node, bool& out);
absl::Status Read(const toml::node& node, int64_t& out);
absl::Status Read(const toml::node& node, uint64_t& out);
absl::Status Read(const toml::node& node, double& out);

// One item may stand without brackets.
template <typename T>
absl::Status Read(const toml::node& node, std::vector<T>& out) {
  if (!node.is_array()) return Read(node, out.emplace_back());
  for (const toml::node& item : *node.as_array()) SF_RETURN_IF_ERROR(Read(item, out.emplace_back()));
  return out.empty() ? InvalidArgument("the list is empty; fill it or remove the key") : absl::OkStatus();
}

template <typename T>
absl::Status Read(const toml::node& node, std::optional<T>& out) {
  return Read(node, out.emplace());
}

template <typename T>
Reader Into(T& out) {
  return [&out](const toml::node& node) { return Read(node, out); };
}

// `parse` turns a string into a StatusOr.
template <typename T, typename Parse>
Reader Parsed(T& out, Parse parse) {
  return [&out, parse](const toml::node& node) {
    std::string text;
    SF_RETURN_IF_ERROR(Read(node, text));
    SF_ASSIGN_OR_RETURN(out, parse(text));
    return absl::OkStatus();
  };
}

template <typename T>
Reader Size(T& out) {
  return [&out](const toml::node& node) {
    if (!node.is_string() && !node.is_integer()) return Expected("a size in quotes, such as \"512M\"", node);
    return node.is_integer() ? Read(node, out) : Parsed(out, ParseSize)(node);
  };
}

// Each expands "~/". The second also makes its path absolute.
Reader Paths(std::vector<std::string>& out);
Reader PathFrom(const std::filesystem::path& folder, std::optional<std::string>& out);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONFIG_TOML_READERS_H_
