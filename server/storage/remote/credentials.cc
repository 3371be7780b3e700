#include "server/storage/remote/credentials.h"

#include "absl/strings/ascii.h"
#include "common/small_file.h"

namespace shardfeed::server {

bool AsksForInstanceCredentials(const RemoteSettings& settings) {
  const std::string wish = settings.Get("instance_credentials").value_or(Variable("SHARDFEED_INSTANCE_CREDENTIALS"));
  return wish == "1" || absl::AsciiStrToLower(wish) == "true";
}

std::string ShortWordOrNothing(absl::string_view text) {
  const auto belongs = [](char letter) { return absl::ascii_isalnum(letter) || letter == '-' || letter == '_'; };
  return text.size() <= 64 && std::ranges::all_of(text, belongs) ? std::string(text) : "";
}

std::string FirstSet(std::initializer_list<std::string> choices) {
  const auto* found = std::ranges::find_if(choices, [](const std::string& each) { return !each.empty(); });
  return found == choices.end() ? "" : *found;
}

absl::StatusOr<std::string> CheckedToken(absl::string_view token, absl::string_view what) {
  token = absl::StripAsciiWhitespace(token);
  if (!token.empty() && std::ranges::all_of(token, absl::ascii_isgraph)) return std::string(token);
  return InvalidArgument(what, " is empty, or is not one word of ASCII; give the token alone, in UTF-8");
}

absl::StatusOr<std::string> BearerToken(const RemoteSettings& settings) {
  const std::optional<std::string> file = settings.Get("bearer_token_file");
  if (!file && !settings.Has("bearer_token")) return "";
  const absl::StatusOr<std::string> token = file ? ReadSmallFile(*file) : *settings.Get("bearer_token");
  if (!token.ok()) return FailedPrecondition(token.status().message(), "; correct remote.bearer_token_file");
  return CheckedToken(*token, "the bearer token");
}

absl::StatusOr<std::string> CredentialService::Ask(HttpClient& client, const HttpRequest& request,
                                                   std::chrono::seconds retry_for) const {
  const auto prepare = [&]() -> absl::StatusOr<HttpRequest> { return request; };
  const auto check = [&](const HttpResponse& response) {
    if (response.status == 200 && !response.is_cut) return absl::OkStatus();
    const std::string code = code_of == nullptr ? "" : code_of(response);
    if (code == "IDPCommunicationError" || code == "Throttling") return absl::UnavailableError(code);
    return absl::PermissionDeniedError(absl::StrCat(name, ": ", request.url.origin(), " refuses (HTTP ",
                                                    response.status, code.empty() ? "" : " ", code, "); ", way_out));
  };
  SF_ASSIGN_OR_RETURN(HttpResponse response, client.Call({name, retry_for, prepare, check}));
  return std::move(response.body);
}

}  // namespace shardfeed::server
