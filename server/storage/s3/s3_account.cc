#include "server/storage/s3/s3_account.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/log.h"
#include "server/storage/s3/temporary_keys.h"

namespace shardfeed::server {
namespace {

constexpr std::chrono::seconds kProfileInterval(1);

std::string FirstSet(std::initializer_list<std::string> choices) {
  const auto* found =
      std::find_if(choices.begin(), choices.end(), [](const std::string& each) { return !each.empty(); });
  return found == choices.end() ? "" : *found;
}

bool IsHostLabel(absl::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [](char letter) {
    return absl::ascii_islower(letter) || absl::ascii_isdigit(letter) || letter == '-';
  });
}

std::string AwsUrl(absl::string_view service, const std::string& region) {
  return absl::StrCat("https://", service, ".", region, ".amazonaws.com", region.starts_with("cn-") ? ".cn" : "");
}

absl::StatusOr<Url> ParseEndpoint(const std::string& text) {
  absl::StatusOr<Url> url = ParseUrl(text);
  if (url.ok() && !url->is_bucket() && url->login.empty() && url->query.empty()) return url;
  return InvalidArgument("the store's endpoint is not valid; write remote.endpoint or AWS_ENDPOINT_URL as ",
                         "https://HOST[:PORT]");
}

// A line break in a key would end its header.
absl::StatusOr<S3Account::Signer> Checked(absl::StatusOr<AwsKeys> keys, const std::string& origin) {
  if (!keys.ok()) return About(origin, keys.status());
  for (std::string* part : {&keys->id, &keys->secret, &keys->session_token}) {
    absl::StripAsciiWhitespace(part);
    if (std::any_of(part->begin(), part->end(), absl::ascii_iscntrl)) {
      return InvalidArgument(origin, ": a key holds a control character; write each on one line");
    }
  }
  if (keys->id.empty() || keys->secret.empty()) {
    return InvalidArgument(origin, ": there is only one of the access key's id and its secret; set both");
  }
  return S3Account::Signer{*std::move(keys), origin};
}

}  // namespace

absl::Status S3Account::ReadProfileIfDue() {
  if (profile_ && Clock::now() < next_profile_read_) return absl::OkStatus();
  next_profile_read_ = Clock::now() + kProfileInterval;
  absl::StatusOr<AwsProfile> read = ReadAwsProfile(settings_.profile);
  // A file that is just being rewritten is no reason to fail.
  if (!read.ok() || (profile_ && read->settings.empty())) return profile_ ? absl::OkStatus() : read.status();
  if (profile_ && profile_->settings != read->settings) renew_at_ = absl::InfinitePast();
  profile_ = *std::move(read);
  return absl::OkStatus();
}

std::string S3Account::ConfiguredEndpoint() const {
  return FirstSet({settings_.endpoint.value_or(""), Variable("AWS_ENDPOINT_URL_S3"), Variable("AWS_ENDPOINT_URL"),
                   profile_->Get("s3.endpoint_url"), profile_->Get("endpoint_url")});
}

std::string S3Account::ConfiguredRegion() const {
  return FirstSet({settings_.region.value_or(""), Variable("AWS_REGION"), Variable("AWS_DEFAULT_REGION"),
                   profile_->Get("region"), "us-east-1"});
}

std::string S3Account::CaFile() const {
  return FirstSet({settings_.ca_file.value_or(""), Variable("AWS_CA_BUNDLE"), ExpandHome(profile_->Get("ca_bundle"))});
}

absl::StatusOr<AwsKeys> S3Account::AskSts(const std::string& token_file, const std::string& role,
                                          const std::string& session, std::chrono::seconds retry_for) {
  if (role.empty()) return InvalidArgument("there is a web identity token but no role; set AWS_ROLE_ARN or role_arn");
  SF_ASSIGN_OR_RETURN(Url url,
                      ParseEndpoint(FirstSet({Variable("AWS_ENDPOINT_URL_STS"), Variable("AWS_ENDPOINT_URL"),
                                              profile_->Get("endpoint_url"), AwsUrl("sts", ConfiguredRegion())})));
  const HttpRequest sts{
      .url = std::move(url), .ca_file = CaFile(), .timeout = std::chrono::seconds(settings_.timeout_seconds)};
  return KeysFromWebIdentity({ExpandHome(token_file), role, session}, sts, retry_for, client_);
}

absl::StatusOr<S3Account::Signer> S3Account::FindKeys(std::chrono::seconds retry_for) {
  if (settings_.anonymous) return Signer{std::nullopt, "anonymous access"};
  if (settings_.access_key_id || settings_.secret_access_key) {
    return Checked(AwsKeys{settings_.access_key_id.value_or(""), settings_.secret_access_key.value_or(""),
                           settings_.session_token.value_or("")},
                   "the dataset's access key");
  }
  if (settings_.profile) return KeysOfProfile(retry_for);
  const AwsKeys keys{Variable("AWS_ACCESS_KEY_ID"), Variable("AWS_SECRET_ACCESS_KEY"), Variable("AWS_SESSION_TOKEN")};
  if (!keys.id.empty() || !keys.secret.empty()) return Checked(keys, "the key in AWS_ACCESS_KEY_ID");
  if (const std::string token_file = Variable("AWS_WEB_IDENTITY_TOKEN_FILE"); !token_file.empty()) {
    return Checked(AskSts(token_file, Variable("AWS_ROLE_ARN"), Variable("AWS_ROLE_SESSION_NAME"), retry_for),
                   "the role in AWS_ROLE_ARN");
  }
  return KeysOfProfile(retry_for);
}

absl::StatusOr<S3Account::Signer> S3Account::KeysOfProfile(std::chrono::seconds retry_for) {
  const AwsProfile& profile = *profile_;
  const std::string origin = "the AWS profile " + Quoted(profile.name);
  if (const std::string token_file = profile.Get("web_identity_token_file"); !token_file.empty()) {
    return Checked(AskSts(token_file, profile.Get("role_arn"), profile.Get("role_session_name"), retry_for), origin);
  }
  const AwsKeys keys{profile.Get("aws_access_key_id"), profile.Get("aws_secret_access_key"),
                     profile.Get("aws_session_token")};
  const bool has_role = !profile.Get("role_arn").empty();
  if (!has_role && (!keys.id.empty() || !keys.secret.empty())) return Checked(keys, origin);
  if (const std::string command = profile.Get("credential_process"); !has_role && !command.empty()) {
    return Checked(KeysFromProcess(command), origin);
  }
  if (has_role || !FirstSet({profile.Get("sso_session"), profile.Get("sso_start_url")}).empty()) {
    return Unimplemented(origin, " assumes a role or uses single sign-on, which the daemon does not do itself; use a ",
                         "profile whose credential_process is `aws configure export-credentials --profile ",
                         Printable(profile.name), "`");
  }
  return Signer{std::nullopt, "anonymous access, since no credentials were found"};
}

absl::Status S3Account::RenewKeysIfDue() {
  const absl::Time now = absl::Now();
  if (now < renew_at_) return signer_.status();
  // While the old keys work, a failure is not worth holding up every request for.
  const bool has_spare = signer_.ok() && signer_->keys && signer_->keys->expiry > now;
  absl::StatusOr<Signer> found = FindKeys(std::chrono::seconds(has_spare ? 0 : settings_.retry_seconds));
  // Their file may be empty for a moment while it is rewritten.
  if (found.ok() && !found->keys && has_spare) found = NotFound("no credentials are found any more");
  if (found.ok() || !has_spare) {
    signer_ = std::move(found);
  } else {
    LogWarning(absl::StrCat("the old keys stay in use: ", found.status().message()));
  }
  const absl::Time expiry = !signer_.ok() ? now : signer_->keys ? signer_->keys->expiry : absl::InfiniteFuture();
  renew_at_ = std::max(expiry - std::min(absl::Minutes(10), (expiry - now) / 2), absl::Now() + absl::Seconds(1));
  return signer_.status();
}

absl::StatusOr<std::string> S3Account::Endpoint() {
  std::lock_guard lock(mutex_);
  SF_RETURN_IF_ERROR(ReadProfileIfDue());
  return ConfiguredEndpoint();
}

absl::StatusOr<S3Account::Signer> S3Account::Address(HttpRequest& request) {
  std::unique_lock lock(mutex_);
  SF_RETURN_IF_ERROR(ReadProfileIfDue());
  const std::string bucket = request.url.authority;
  const std::string region = regions_.contains(bucket) ? regions_[bucket] : ConfiguredRegion();
  if (!IsHostLabel(region)) return InvalidArgument(Quoted(region), " is not a region; write it like us-east-1");
  SF_RETURN_IF_ERROR(RenewKeysIfDue());
  Signer signer = *signer_;
  signer.region = region;
  const std::string endpoint = ConfiguredEndpoint();
  const std::string style = profile_->Get("s3.addressing_style");
  request.ca_file = CaFile();
  lock.unlock();

  SF_ASSIGN_OR_RETURN(const Url store, ParseEndpoint(endpoint.empty() ? AwsUrl("s3", region) : endpoint));
  // A bucket with a dot in it would not match AWS's certificates.
  const bool in_path = settings_.path_style.value_or(
      style == "path" || (style != "virtual" && (!endpoint.empty() || !IsHostLabel(bucket))));
  Url url =
      store.WithPath(absl::StrCat(absl::StripSuffix(store.path, "/"), in_path ? "/" + bucket : "", request.url.path));
  if (!in_path) url.authority = absl::StrCat(bucket, ".", url.authority);
  url.query = request.url.query;
  request.url = std::move(url);
  if (signer.keys) SignForS3(*signer.keys, region, absl::Now(), request);
  return signer;
}

bool S3Account::Reconsider(const std::string& bucket, const Signer& signer, const HttpResponse& refusal) {
  constexpr std::chrono::seconds kForcedRenewalInterval(2);
  std::lock_guard lock(mutex_);
  if (const std::string region = refusal.Header("x-amz-bucket-region");
      IsHostLabel(region) && region != signer.region) {
    regions_[bucket] = region;
    return true;
  }
  if (refusal.status != 400 && refusal.status != 401 && refusal.status != 403) return false;
  next_profile_read_ = {};
  if (!ReadProfileIfDue().ok()) return false;
  if (signer_.ok() && signer_->keys == signer.keys && Clock::now() >= next_forced_renewal_) {
    next_forced_renewal_ = Clock::now() + kForcedRenewalInterval;
    renew_at_ = absl::InfinitePast();
  }
  return RenewKeysIfDue().ok() && signer_->keys != signer.keys;
}

}  // namespace shardfeed::server
