#include "server/storage/s3/key_chain.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

// A line break in a key would end its header.
absl::StatusOr<AwsGrant> Checked(absl::StatusOr<AwsGrant> grant, const std::string& origin) {
  if (!grant.ok()) return About(origin, grant.status());
  AwsKeys& keys = *grant->secret;
  for (std::string* part : {&keys.id, &keys.secret, &keys.session_token}) {
    absl::StripAsciiWhitespace(part);
    if (std::any_of(part->begin(), part->end(), absl::ascii_iscntrl)) {
      return InvalidArgument(origin, ": a key holds a control character; write each on one line");
    }
  }
  if (keys.id.empty() || keys.secret.empty()) {
    return InvalidArgument(origin, ": there is only one of the access key's id and its secret; set both");
  }
  grant->origin = origin;
  return grant;
}

absl::StatusOr<AwsGrant> CheckedIfSet(AwsKeys keys, const std::string& origin) {
  return keys.id.empty() && keys.secret.empty() ? AwsGrant() : Checked(AwsGrant{std::move(keys)}, origin);
}

// Each of the next gives a grant with no secret if it has no keys.
absl::StatusOr<AwsGrant> KeysOfEnvironment() {
  return CheckedIfSet({Variable("AWS_ACCESS_KEY_ID"), Variable("AWS_SECRET_ACCESS_KEY"), Variable("AWS_SESSION_TOKEN")},
                      "the key in AWS_ACCESS_KEY_ID");
}

absl::StatusOr<AwsGrant> KeysOfContainer(const KeyServices& services) {
  SF_ASSIGN_OR_RETURN(const std::optional<Url> url, ContainerKeysUrl());
  return url ? Checked(services.FromContainer(*url), "the container's role") : AwsGrant();
}

absl::StatusOr<AwsGrant> KeysOfInstance(const KeyServices& services) {
  return Checked(services.FromInstance(), "the instance's role");
}

absl::StatusOr<AwsGrant> KeysOfProfile(const KeyServices& services, const AwsProfile& profile, int depth);

// Those with which a profile assumes its role.
absl::StatusOr<AwsGrant> SourceKeys(const KeyServices& services, const AwsProfile& profile, int depth) {
  constexpr int kMostRoles = 8;
  const std::string source = profile.Get("credential_source");
  const std::string name = profile.Get("source_profile");
  if (source.empty() == name.empty()) {
    return InvalidArgument("it assumes a role; set one of source_profile and credential_source");
  }
  if (!profile.Get("mfa_serial").empty()) {
    return Unimplemented("it needs an MFA code, which the daemon can't ask for; export the role's keys");
  }
  if (source == "Environment") return KeysOfEnvironment();
  if (source == "EcsContainer") return KeysOfContainer(services);
  if (source == "Ec2InstanceMetadata") return KeysOfInstance(services);
  if (!source.empty()) {
    return InvalidArgument(Quoted(source),
                           " is no credential_source; write Environment, EcsContainer or Ec2InstanceMetadata");
  }
  if (depth == kMostRoles) {
    return InvalidArgument("its source_profile leads round in a circle; end that at a profile with keys");
  }
  SF_ASSIGN_OR_RETURN(const AwsProfile other, ReadAwsProfile(name, "source_profile"));
  return KeysOfProfile(services, other, depth + 1);
}

// `depth` counts the roles that it is a source for. A source's own keys come before its role.
absl::StatusOr<AwsGrant> KeysOfProfile(const KeyServices& services, const AwsProfile& profile, int depth) {
  const std::string origin = "the AWS profile " + Quoted(profile.name);
  const AwsRole role{profile.Get("role_arn"), profile.Get("role_session_name"), profile.Get("external_id"),
                     profile.Get("duration_seconds")};
  if (const std::string token_file = profile.Get("web_identity_token_file"); !token_file.empty()) {
    return Checked(services.AssumeRoleWithWebIdentity(role, token_file), origin);
  }
  if (role.arn.empty() || depth > 0) {
    absl::StatusOr<AwsGrant> own = CheckedIfSet(
        {profile.Get("aws_access_key_id"), profile.Get("aws_secret_access_key"), profile.Get("aws_session_token")},
        origin);
    if (!own.ok() || own->secret) return own;
  }
  if (!role.arn.empty()) {
    const absl::StatusOr<AwsGrant> source = SourceKeys(services, profile, depth);
    if (!source.ok()) return depth == 0 ? About(origin, source.status()) : source.status();
    if (!source->secret) {
      return NotFound(origin,
                      ": its source has no keys to assume its role with; correct source_profile or credential_source");
    }
    return Checked(services.AssumeRole(role, *source->secret), origin);
  }
  if (const std::string command = profile.Get("credential_process"); !command.empty()) {
    return Checked(KeysFromProcess(command), origin);
  }
  if (FirstSet({profile.Get("sso_session"), profile.Get("sso_start_url")}).empty()) return AwsGrant();
  return Unimplemented(origin, " uses single sign-on, which the daemon does not do itself; use a profile whose ",
                       "credential_process is `aws configure export-credentials --profile ", Printable(profile.name),
                       "`");
}

}  // namespace

absl::StatusOr<AwsGrant> FindAwsKeys(const KeyServices& services) {
  const RemoteSettings& settings = services.client.settings();
  if (settings.IsOn("anonymous")) return AwsGrant{std::nullopt, "anonymous access"};
  if (settings.Has("access_key_id")) {
    const auto own = [&](const char* name) { return settings.Get(name).value_or(""); };
    return Checked(AwsGrant{AwsKeys{own("access_key_id"), own("secret_access_key"), own("session_token")}},
                   "the dataset's access key");
  }
  AwsGrant grant;
  if (!settings.Has("profile")) {
    SF_ASSIGN_OR_RETURN(grant, KeysOfEnvironment());
    const bool assumes_role =
        !FirstSet({services.profile.Get("source_profile"), services.profile.Get("credential_source")}).empty();
    if (const std::string token_file = Variable("AWS_WEB_IDENTITY_TOKEN_FILE");
        !grant.secret && !token_file.empty() && !assumes_role) {
      const AwsRole role{Variable("AWS_ROLE_ARN"), Variable("AWS_ROLE_SESSION_NAME")};
      return Checked(services.AssumeRoleWithWebIdentity(role, token_file), "the role in AWS_ROLE_ARN");
    }
  }
  if (grant.secret) return grant;
  SF_ASSIGN_OR_RETURN(grant, KeysOfProfile(services, services.profile, 0));
  if (grant.secret) return grant;
  SF_ASSIGN_OR_RETURN(grant, KeysOfContainer(services));
  if (grant.secret) return grant;
  if (AsksForInstanceCredentials(settings)) return KeysOfInstance(services);
  return AwsGrant{std::nullopt, "anonymous access, since no credentials were found"};
}

}  // namespace shardfeed::server
