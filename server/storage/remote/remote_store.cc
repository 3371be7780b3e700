#include "server/storage/remote/remote_store.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/storage/remote/temporary_keys.h"

namespace shardfeed::server {
namespace {

constexpr char kRefusalMark[] = "shardfeed/refusal";

std::string AdviceOnDenial(const Url& url, const std::string& code, const S3Account::Signer& signer) {
  if (!url.is_s3()) {
    return url.query.empty() ? "; check remote.bearer_token or remote.headers, and who may read it"
                             : "; check that the URL's signature has not expired, and who may read it";
  }
  const std::string with = absl::StrCat(" with ", signer.origin, "; ");
  if (!signer.keys) return with + "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or remote.profile";
  if (code == "RequestTimeTooSkewed") return with + "set this host's clock";
  if (code == "SignatureDoesNotMatch") return with + "check the secret key";
  if (code == "InvalidAccessKeyId" || absl::StrContains(code, "Token")) {
    return with + "check that the key and its session token are current, and are for this endpoint";
  }
  return with + "check that it is allowed s3:GetObject, and s3:ListBucket for folders and globs";
}

absl::Status Refusal(const Url& url, const HttpResponse& response, const S3Account::Signer& signer) {
  const std::string code = url.is_s3() ? AwsErrorCode(response) : "";
  const std::string name = Printable(url.name());
  const std::string answer = absl::StrCat("(HTTP ", response.status, code.empty() ? "" : " ", code, ")");
  if (response.status == 404 || response.status == 410) {
    return NotFound(name, ": it does not exist ", answer, "; check ",
                    !url.is_s3()             ? "the URL"
                    : code == "NoSuchBucket" ? "the bucket's name and the endpoint"
                                             : "the key, the bucket and the endpoint");
  }
  if (response.status == 401 || response.status == 403 || absl::StrContains(code, "Token")) {
    return absl::PermissionDeniedError(
        absl::StrCat(name, ": access is denied ", answer, AdviceOnDenial(url, code, signer)));
  }
  if (code == "RequestTimeout") return absl::UnavailableError(code);
  return FailedPrecondition(name, ": the server refuses the request ", answer, "; check ",
                            url.is_s3() ? "remote.region, remote.endpoint and remote.path_style" : "the URL");
}

}  // namespace

bool RemoteStore::IsRefusal(const absl::Status& status) { return status.GetPayload(kRefusalMark).has_value(); }

void RemoteStore::Trust(const Url& url) {
  std::lock_guard lock(mutex_);
  trusted_.insert(url.origin());
}

absl::Status RemoteStore::AddHttpSecrets(HttpRequest& request) {
  if (std::lock_guard lock(mutex_); !trusted_.contains(request.url.origin())) return absl::OkStatus();
  for (const auto& [name, value] : settings_.headers) request.secret_headers[absl::AsciiStrToLower(name)] = value;
  if (!settings_.bearer_token && !settings_.bearer_token_file) return absl::OkStatus();
  absl::StatusOr<std::string> token =
      settings_.bearer_token ? *settings_.bearer_token : ReadSmallFile(*settings_.bearer_token_file);
  if (!token.ok()) return FailedPrecondition(token.status().message(), "; correct remote.bearer_token_file");
  absl::StripAsciiWhitespace(&*token);
  if (token->empty() || !std::all_of(token->begin(), token->end(), absl::ascii_isgraph)) {
    return InvalidArgument("the bearer token is empty, or is not one word of ASCII; give the token alone, in UTF-8");
  }
  request.secret_headers["authorization"] = "Bearer " + *token;
  return absl::OkStatus();
}

absl::StatusOr<HttpResponse> RemoteStore::Send(const Url& subject, const HttpRequest& request, Check check,
                                               const std::function<bool()>& is_wanted) {
  constexpr int kMostSecondThoughts = 2;  // One for the region, and one for the keys.
  const std::string name = Printable(subject.name());
  S3Account::Signer signer;
  const auto prepare = [&]() -> absl::StatusOr<HttpRequest> {
    HttpRequest prepared = request;
    prepared.timeout = std::chrono::seconds(settings_.timeout_seconds);
    prepared.ca_file = settings_.ca_file.value_or("");
    if (!request.url.is_s3()) {
      SF_RETURN_IF_ERROR(About(name, AddHttpSecrets(prepared)));
      return prepared;
    }
    absl::StatusOr<S3Account::Signer> addressed = account_.Address(prepared);
    if (!addressed.ok()) return About(name, addressed.status());
    signer = *std::move(addressed);
    return prepared;
  };
  for (int second_thoughts = 0;; ++second_thoughts) {
    bool goes_again = false;
    const auto judge = [&](const HttpResponse& response) {
      if (response.status / 100 == 2 || response.status == 412 || response.status == 416) return check(response);
      goes_again = request.url.is_s3() && second_thoughts < kMostSecondThoughts &&
                   account_.Reconsider(request.url.authority, signer, response);
      absl::Status status = goes_again ? absl::UnknownError("") : Refusal(subject, response, signer);
      status.SetPayload(kRefusalMark, absl::Cord());
      return status;
    };
    absl::StatusOr<HttpResponse> response =
        network_.client.Call({name, std::chrono::seconds(settings_.retry_seconds), prepare, judge, is_wanted});
    if (!goes_again) return response;
  }
}

absl::StatusOr<std::string> RemoteStore::Realm(const Url& url) {
  if (url.is_s3()) {
    SF_ASSIGN_OR_RETURN(const std::string endpoint, account_.Endpoint());
    return absl::StrCat(StableHash().AddText(endpoint).value());
  }
  // A URL that is signed anew is still the same file.
  StableHash hash;
  for (const absl::string_view parameter : absl::StrSplit(url.query, '&', absl::SkipEmpty())) {
    if (!absl::StartsWithIgnoreCase(parameter, "x-amz-") && !absl::StartsWithIgnoreCase(parameter, "x-goog-")) {
      hash.AddText(parameter);
    }
  }
  for (const auto& [name, value] : settings_.headers) hash.AddText(name).AddText(value);
  return absl::StrCat(hash.value());
}

}  // namespace shardfeed::server
