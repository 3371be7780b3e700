#include "server/config/toml_readers.h"

#include <algorithm>
#include <sstream>

#include "common/small_file.h"

namespace shardfeed::server {

absl::Status AtLine(const toml::source_region& where, absl::string_view subject, const absl::Status& status) {
  constexpr absl::StatusCode kPlaced = absl::StatusCode::kFailedPrecondition;
  if (status.ok() || status.code() == kPlaced) return status;
  return {kPlaced, absl::StrCat(where.begin.line, ": ", subject, subject.empty() ? "" : ": ", status.message())};
}

absl::Status Expected(absl::string_view what, const toml::node& node) {
  std::ostringstream type;
  type << node.type();
  return InvalidArgument("its value is ", node.is_array() || node.is_integer() ? "an " : "a ", type.str(), "; write ",
                         what);
}

absl::Status ForEachEntry(const toml::node& node,
                          const std::function<absl::Status(const std::string&, const toml::node&)>& visit) {
  if (!node.is_table()) return Expected("a table", node);
  std::vector<std::pair<const toml::key*, const toml::node*>> entries;
  for (const auto& [key, value] : *node.as_table()) entries.emplace_back(&key, &value);
  std::stable_sort(entries.begin(), entries.end(),
                   [](auto a, auto b) { return a.first->source().begin < b.first->source().begin; });
  for (const auto& [key, value] : entries) {
    const std::string name(key->str());
    SF_RETURN_IF_ERROR(AtLine(key->source(), Quoted(name), visit(name, *value)));
  }
  return absl::OkStatus();
}

absl::Status ReadTable(const toml::node& node, Keys keys, const Keys& more) {
  keys.insert(keys.end(), more.begin(), more.end());
  return ForEachEntry(node, [&](const std::string& name, const toml::node& value) {
    std::vector<std::string> names;
    for (const auto& [known, read] : keys) {
      if (known == name) return read(value);
      names.push_back(known);
    }
    return InvalidArgument("unknown key; did you mean ", Quoted(NearestName(name, names)), "?");
  });
}

absl::Status Read(const toml::node& node, std::string& out) {
  if (!node.is_string()) return Expected("a string in quotes", node);
  out = node.as_string()->get();
  return out.find('\0') == std::string::npos ? absl::OkStatus()
                                             : InvalidArgument("it holds a null character; remove it");
}

absl::Status Read(const toml::node& node, bool& out) {
  if (!node.is_boolean()) return Expected("true or false", node);
  out = node.as_boolean()->get();
  return absl::OkStatus();
}

absl::Status Read(const toml::node& node, int64_t& out) {
  if (!node.is_integer()) return Expected("a whole number", node);
  out = node.as_integer()->get();
  return absl::OkStatus();
}

absl::Status Read(const toml::node& node, uint64_t& out) {
  int64_t number = 0;
  SF_RETURN_IF_ERROR(Read(node, number));
  out = number;
  return number >= 0 ? absl::OkStatus() : InvalidArgument(number, " is negative; write 0 or more");
}

absl::Status Read(const toml::node& node, double& out) {
  if (!node.is_number()) return Expected("a number", node);
  out = node.value_or(0.0);
  return absl::OkStatus();
}

Reader Paths(std::vector<std::string>& out) {
  return [&out](const toml::node& node) {
    SF_RETURN_IF_ERROR(Read(node, out));
    std::transform(out.begin(), out.end(), out.begin(), ExpandHome);
    return absl::OkStatus();
  };
}

Reader PathFrom(const std::filesystem::path& folder, std::optional<std::string>& out) {
  return Parsed(out,
                [folder](const std::string& path) { return absl::StatusOr<std::string>(folder / ExpandHome(path)); });
}

}  // namespace shardfeed::server
