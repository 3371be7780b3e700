#include "server/config/token_file.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "common/small_file.h"
#include "common/text.h"
#include "server/config/toml_readers.h"

namespace shardfeed::server {
namespace {

constexpr size_t kShortestSecret = 16;
constexpr size_t kLongestSecret = 4096;
constexpr double kLeastQuota = 0.01;

absl::Status ReadToken(const toml::node& node, Token& token, std::set<std::string>& taken) {
  std::vector<std::string> datasets;
  const auto read_datasets = [&](const toml::node& value) {
    return value.is_array() && value.as_array()->empty() ? absl::OkStatus() : Read(value, datasets);
  };
  Caller& caller = token.caller;
  const auto quota = [](const Reader& read, const auto& value) -> Reader {
    return [read, &value](const toml::node& given) {
      SF_RETURN_IF_ERROR(read(given));
      const bool is_sound = static_cast<double>(value) >= kLeastQuota;
      return is_sound ? absl::OkStatus() : InvalidArgument("it allows nothing; raise it, or leave it out for no limit");
    };
  };
  SF_RETURN_IF_ERROR(ReadTable(node, {{"secret", Into(token.secrets)},
                                      {"datasets", read_datasets},
                                      {"status", Into(caller.sees_all_jobs)},
                                      {"admin", Into(caller.is_admin)},
                                      {"streams", quota(Into(caller.quota.streams), caller.quota.streams)},
                                      {"memory", quota(Size(caller.quota.memory), caller.quota.memory)},
                                      {"cores", quota(Into(caller.quota.cores), caller.quota.cores)}}));
  caller.sees_all_jobs |= caller.is_admin;
  for (const std::string& secret : token.secrets) {
    if (secret.size() < kShortestSecret || secret.size() > kLongestSecret ||
        !std::all_of(secret.begin(), secret.end(), absl::ascii_isgraph)) {
      return InvalidArgument("its secret is not ", kShortestSecret, " to ", FormatCount(kLongestSecret),
                             " ASCII characters with no space; make one with `openssl rand -hex 32`");
    }
    if (!taken.insert(secret).second) {
      return InvalidArgument("its secret is in the file twice; give each token its own");
    }
  }
  if (std::count(datasets.begin(), datasets.end(), "*") == 0) {
    token.caller.datasets.emplace(datasets.begin(), datasets.end());
  }
  return absl::OkStatus();
}

// A secret may have been written where a name belongs.
void HideLongKeys(const toml::node& node, std::string& message) {
  if (!node.is_table()) return;
  for (const auto& [key, value] : *node.as_table()) {
    if (key.length() >= kShortestSecret) {
      absl::StrReplaceAll({{Quoted(std::string(key.str())), "a long name"}}, &message);
    }
    HideLongKeys(value, message);
  }
}

std::optional<absl::string_view> WhyUseless(const Token& token) {
  if (token.secrets.empty()) return "has no 'secret'; make one with `openssl rand -hex 32`";
  if (token.caller.sees_all_jobs || !token.caller.datasets || !token.caller.datasets->empty()) return std::nullopt;
  return R"(allows nothing; list its 'datasets', or write datasets = "*" for all)";
}

}  // namespace

absl::StatusOr<std::vector<Token>> ReadTokenFile(const std::string& path, std::vector<std::string>& warnings) {
  constexpr absl::string_view kForm = "write a table [token.NAME] with 'secret' and 'datasets' for each token";
  SF_ASSIGN_OR_RETURN(const std::string text, ReadSettingFile(path, "'tokens'"));
  const std::string name = Printable(path);
  toml::table root;
  try {
    root = toml::parse(text);
  } catch (const toml::parse_error& error) {  // Its description may quote a secret, as may a key at the top.
    return InvalidArgument(name, ":", error.source().begin.line, ": it is not TOML in UTF-8; ", kForm);
  }
  root.emplace<toml::table>("token");
  if (root.size() != 1 || !root["token"].is_table()) {
    return InvalidArgument(name, ": it is not a list of tokens; ", kForm);
  }
  std::vector<Token> tokens;
  std::set<std::string> taken;
  const absl::Status status = ForEachEntry(*root.get("token"), [&](const std::string& key, const toml::node& node) {
    Token token{.caller = {.token = key, .sees_all_jobs = false}};
    SF_RETURN_IF_ERROR(ReadToken(node, token, taken));
    if (const std::optional<absl::string_view> why = WhyUseless(token)) {
      warnings.push_back(absl::StrCat(name, ":", node.source().begin.line, ": this token ", *why));
    } else {
      tokens.push_back(std::move(token));
    }
    return absl::OkStatus();
  });
  if (!status.ok()) {
    std::string message(status.message());
    HideLongKeys(root, message);
    return InvalidArgument(name, ":", message);
  }
  if (tokens.empty()) warnings.push_back(absl::StrCat(name, ": it lets no client in; ", kForm));
  return tokens;
}

}  // namespace shardfeed::server
