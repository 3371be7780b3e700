#include "server/config/file_keys.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "server/storage/stores.h"

namespace shardfeed::server {
namespace {

absl::StatusOr<OptionValue> ReadOption(const toml::node& node, OptionSpec::Kind kind) {
  const auto read_as = [&](auto value) -> absl::StatusOr<OptionValue> {
    SF_RETURN_IF_ERROR(Read(node, value));
    return value;
  };
  if (kind == OptionSpec::Kind::kBool) return read_as(false);
  if (kind == OptionSpec::Kind::kCount) return read_as(uint64_t{0});
  if (kind == OptionSpec::Kind::kText) return read_as(std::string());
  if (kind == OptionSpec::Kind::kTexts) return read_as(std::vector<std::string>());
  uint64_t size = 0;
  SF_RETURN_IF_ERROR(Size(size)(node));
  return size;
}

// As JSON writes it.
absl::StatusOr<std::string> LiteralOf(const toml::node& node) {
  if (node.is_boolean()) return node.as_boolean()->get() ? "true" : "false";
  if (node.is_integer()) return absl::StrCat(node.as_integer()->get());
  if (!node.is_floating_point()) return Expected("a string, a number, true, false or a list of numbers", node);
  const double number = node.as_floating_point()->get();
  if (std::isnan(number)) return "NaN";
  std::string text = absl::StrFormat("%.15g", number);
  if (std::strtod(text.c_str(), nullptr) != number) text = absl::StrFormat("%.17g", number);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

absl::StatusOr<std::string> ReadStoreKey(const toml::node& node, StoreKey::Kind kind,
                                         const std::filesystem::path& folder) {
  if (bool is_on = false; kind == StoreKey::Kind::kSwitch) {
    SF_RETURN_IF_ERROR(Read(node, is_on));
    return is_on ? "true" : "false";
  }
  std::optional<std::string> text;
  SF_RETURN_IF_ERROR(kind == StoreKey::Kind::kPath ? PathFrom(folder, text)(node) : Read(node, text));
  return text.value_or("");
}

absl::Status ReadHeaders(const toml::node& node, std::map<std::string, std::string>& headers) {
  return ForEachEntry(node, [&](const std::string& name, const toml::node& value) {
    const auto is_token = [](char letter) { return absl::ascii_isalnum(letter) || letter == '-' || letter == '_'; };
    std::string& text = headers[name];
    SF_RETURN_IF_ERROR(Read(value, text));
    if (name.empty() || !std::all_of(name.begin(), name.end(), is_token) ||
        std::any_of(text.begin(), text.end(), absl::ascii_iscntrl)) {
      return InvalidArgument("it is not a header; write NAME = \"VALUE\", on one line");
    }
    for (const absl::string_view own : {"range", "if-match", "accept-encoding"}) {
      if (absl::EqualsIgnoreCase(name, own)) return InvalidArgument("the daemon sets this header itself; remove it");
    }
    return absl::OkStatus();
  });
}

}  // namespace

Keys FileKeys(FilePatterns& patterns, FormatOptions& options) {
  Keys keys = {{"files", Paths(patterns.files)},
               {"files_from", Paths(patterns.files_from)},
               {"format", Parsed(options.format, ParseFormat)},
               {"dtype", Parsed(options.dtype, ParseStoredType)}};
  std::set<absl::string_view> taken;
  for (const Format* format : AllFormats()) {
    for (const OptionSpec& spec : format->traits().options) {
      if (!taken.insert(spec.name).second) continue;
      keys.emplace_back(spec.name, [&options, &spec](const toml::node& node) {
        SF_ASSIGN_OR_RETURN(const OptionValue written, ReadOption(node, spec.kind));
        SF_ASSIGN_OR_RETURN(options.own[std::string(spec.name)], spec.parse == nullptr ? written : spec.parse(written));
        return absl::OkStatus();
      });
    }
  }
  return keys;
}

absl::Status ReadDefault(const toml::node& node, std::optional<DefaultValue>& out) {
  DefaultValue& value = out.emplace();
  if (node.is_string()) return Read(node, value.text);
  if (!node.is_array()) {
    value.kind = DefaultValue::Kind::kLiteral;
    SF_ASSIGN_OR_RETURN(value.text, LiteralOf(node));
    return absl::OkStatus();
  }
  std::vector<std::string> items;
  for (const toml::node& item : *node.as_array()) {
    if (item.is_string()) return InvalidArgument("a list of strings is served as its JSON; write that, as a string");
    SF_ASSIGN_OR_RETURN(items.emplace_back(), LiteralOf(item));
  }
  value = {DefaultValue::Kind::kList, absl::StrCat("[", absl::StrJoin(items, ","), "]")};
  return absl::OkStatus();
}

absl::Status ReadRemote(const toml::node& node, const std::filesystem::path& folder, RemoteSettings& remote) {
  constexpr uint64_t kLongestWait = 86'400;
  Keys keys;
  std::set<absl::string_view> taken;
  for (const StoreKind& store : AllStores()) {
    for (const StoreKey& key : store.keys) {
      if (!taken.insert(key.name).second) continue;
      keys.emplace_back(key.name, [&](const toml::node& value) {
        SF_ASSIGN_OR_RETURN(remote.own[std::string(key.name)], ReadStoreKey(value, key.kind, folder));
        return absl::OkStatus();
      });
    }
  }
  SF_RETURN_IF_ERROR(
      ReadTable(node, keys,
                {{"headers", [&](const toml::node& value) { return ReadHeaders(value, remote.headers); }},
                 {"ca_file", PathFrom(folder, remote.ca_file)},
                 {"timeout_seconds", Into(remote.timeout_seconds)},
                 {"retry_seconds", Into(remote.retry_seconds)}}));
  if (remote.timeout_seconds == 0 || std::max(remote.timeout_seconds, remote.retry_seconds) > kLongestWait) {
    return InvalidArgument("a time is out of range; set 'timeout_seconds' from 1, and 'retry_seconds' from 0, to ",
                           kLongestWait);
  }
  for (const StoreKind& store : AllStores()) {
    if (store.check != nullptr) SF_RETURN_IF_ERROR(store.check(remote));
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
