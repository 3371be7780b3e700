#include "server/storage/s3/profile.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "server/storage/remote/credentials.h"

namespace shardfeed::server {
namespace {

constexpr absl::string_view kProfile = "profile ";

std::string PathFrom(const char* variable, const char* otherwise) {
  const std::string path = Variable(variable);
  return ExpandHome(path.empty() ? otherwise : path);
}

absl::string_view Unquoted(absl::string_view text) {
  const bool quoted = text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return quoted && text.find(text[0], 1) == text.size() - 1 ? text.substr(1, text.size() - 2) : text;
}

// Returns whether the file has the profile's section, whose name may come after `kind`. Errors show nothing of a line,
// which may hold a key.
absl::StatusOr<bool> AddFrom(const std::string& path, absl::string_view kind, AwsProfile& profile) {
  const absl::StatusOr<std::string> text = ReadSmallFile(path);
  if (absl::IsNotFound(text.status())) return false;
  if (!text.ok()) return FailedPrecondition(text.status().message(), "; let the daemon's user read it");
  bool found = false;
  bool is_ours = false;
  std::string parent;  // A key with no value, under which indented ones nest.
  size_t parent_indent = 0;
  size_t number = 0;
  for (const absl::string_view whole : absl::StrSplit(*text, '\n')) {
    ++number;
    const absl::string_view line = absl::StripAsciiWhitespace(whole);
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    if (line[0] == '[' && absl::StrContains(line, ']')) {
      const absl::string_view section = absl::StripAsciiWhitespace(line.substr(1, line.find(']') - 1));
      is_ours = Unquoted(absl::StripAsciiWhitespace(absl::StripPrefix(section, kind))) == profile.name &&
                (kind == kProfile || absl::StartsWith(section, kind));
      found |= is_ours;
      parent.clear();
      continue;
    }
    const size_t equals = line.find_first_of("=:");
    const size_t indent = line.data() - whole.data();
    if (equals == absl::string_view::npos && indent > 0) continue;  // It goes on with a value of no interest.
    if (equals == absl::string_view::npos || absl::StrContains(line, '\0')) {
      return InvalidArgument(Printable(path), ":", number,
                             ": it is neither [PROFILE] nor KEY = VALUE; correct the line, ",
                             "and save the file as UTF-8");
    }
    const std::string key = absl::AsciiStrToLower(absl::StripAsciiWhitespace(line.substr(0, equals)));
    const absl::string_view value = Unquoted(absl::StripAsciiWhitespace(line.substr(equals + 1)));
    const bool nests = !parent.empty() && indent > parent_indent;
    if (is_ours) profile.settings[nests ? absl::StrCat(parent, ".", key) : key] = std::string(value);
    if (nests) continue;
    parent = value.empty() ? key : "";
    parent_indent = indent;
  }
  return found;
}

}  // namespace

std::string AwsProfile::Get(const std::string& key) const {
  const auto found = settings.find(key);
  return found == settings.end() ? "" : found->second;
}

std::string AwsProfile::Endpoint(const std::string& service) const {
  return FirstSet({Variable(("AWS_ENDPOINT_URL_" + absl::AsciiStrToUpper(service)).c_str()),
                   Variable("AWS_ENDPOINT_URL"), Get("services." + service + ".endpoint_url"),
                   Get(service + ".endpoint_url"), Get("endpoint_url")});
}

std::string AwsProfile::Region(const RemoteSettings& remote) const {
  return FirstSet({remote.Get("region").value_or(""), Variable("AWS_REGION"), Variable("AWS_DEFAULT_REGION"),
                   Get("region"), "us-east-1"});
}

std::string AwsProfile::CaFile(const RemoteSettings& remote) const {
  return FirstSet({remote.ca_file.value_or(""), Variable("AWS_CA_BUNDLE"), ExpandHome(Get("ca_bundle"))});
}

std::string AwsUrl(absl::string_view service, const std::string& region) {
  return absl::StrCat("https://", service, ".", region, ".amazonaws.com", region.starts_with("cn-") ? ".cn" : "");
}

absl::StatusOr<AwsProfile> ReadAwsProfile(const std::optional<std::string>& name, absl::string_view setting) {
  AwsProfile profile{name.value_or(Variable("AWS_PROFILE"))};
  if (profile.name.empty()) profile.name = "default";
  const std::string config = PathFrom("AWS_CONFIG_FILE", "~/.aws/config");
  const std::string credentials = PathFrom("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
  SF_ASSIGN_OR_RETURN(const bool in_config, AddFrom(config, kProfile, profile));
  SF_ASSIGN_OR_RETURN(const bool in_credentials, AddFrom(credentials, kProfile, profile));
  if (AwsProfile services{profile.Get("services")}; !services.name.empty()) {
    SF_ASSIGN_OR_RETURN(const bool has_services, AddFrom(config, "services ", services));
    if (!has_services) {
      return NotFound(Printable(config), ": it has no section [services ", Printable(services.name),
                      "], which the profile ", Quoted(profile.name), " names; add it");
    }
    for (const auto& [key, value] : services.settings) profile.settings["services." + key] = value;
  }
  if (in_config || in_credentials || profile.name == "default") return profile;
  return NotFound("the AWS profile ", Quoted(profile.name), " is in neither ", Printable(credentials), " nor ",
                  Printable(config), "; add it, or correct ", name ? setting : "AWS_PROFILE");
}

}  // namespace shardfeed::server
