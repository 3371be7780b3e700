#include "server/storage/hub/hub_access.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "server/storage/remote/credentials.h"

namespace shardfeed::server {

std::filesystem::path HubHome() {
  return ExpandHome(
      FirstSet({Variable("HF_HOME"), FirstSet({Variable("XDG_CACHE_HOME"), "~/.cache"}) + "/huggingface"}));
}

bool IsHubName(absl::string_view word) {
  return !word.empty() && absl::ascii_isalnum(word[0]) && std::ranges::all_of(word, [](char letter) {
    return absl::ascii_isalnum(letter) || absl::StrContains("-_.", letter);
  });
}

absl::StatusOr<HubAccess> HubAccess::Find(const RemoteSettings& settings) {
  HubAccess access{.origin = "no token"};
  SF_ASSIGN_OR_RETURN(access.endpoint, ParseEndpoint(FirstSet({settings.Get("endpoint").value_or(""),
                                                               Variable("HF_ENDPOINT"), "https://huggingface.co"}),
                                                     "remote.endpoint or HF_ENDPOINT"));
  if (settings.IsOn("anonymous")) return access;
  SF_ASSIGN_OR_RETURN(const std::string own, BearerToken(settings));
  const auto take = [&](absl::string_view token, const std::string& origin) -> absl::StatusOr<HubAccess> {
    access.origin = origin;
    SF_ASSIGN_OR_RETURN(access.token, CheckedToken(token, origin));
    return access;
  };
  if (!own.empty()) return take(own, "the dataset's bearer token");
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (const std::string token = Variable(name); !token.empty()) {
      return take(token, absl::StrCat("the token in ", name));
    }
  }
  const std::string path = ExpandHome(FirstSet({Variable("HF_TOKEN_PATH"), HubHome() / "token"}));
  const absl::StatusOr<std::string> stored = ReadSmallFile(path);
  if (!stored.ok() && !absl::IsNotFound(stored.status())) {
    access.origin = absl::StrCat("no token (", stored.status().message(), ")");
  }
  if (!stored.ok() || absl::StripAsciiWhitespace(*stored).empty()) return access;
  return take(*stored, "the token in " + Printable(path));
}

}  // namespace shardfeed::server
