#include "server/storage/s3/temporary_keys.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <pugixml.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/handle.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"
#include "server/storage/json.h"

namespace shardfeed::server {
namespace {

constexpr size_t kLargestAnswer = 1 << 20;
constexpr std::chrono::seconds kLongestProcess(60);

// The command gets a process group of its own, so that all of it can be ended.
absl::StatusOr<pid_t> StartShell(std::string command, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  char* const arguments[] = {shell.data(), flag.data(), command.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawn(&child, shell.c_str(), &actions, &attributes, arguments, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return FailedPrecondition("could not start: ", ErrnoText(error));
  return child;
}

absl::StatusOr<std::string> OutputOf(const std::string& command) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) return FailedPrecondition("could not start: ", ErrnoText(errno));
  const Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  SF_ASSIGN_OR_RETURN(const pid_t child, StartShell(command, theirs.get()));
  const auto deadline = std::chrono::steady_clock::now() + kLongestProcess;
  std::string output;
  int status = 0;
  for (bool has_ended = false; !has_ended;) {
    pollfd readable{ours.get(), POLLIN, 0};
    poll(&readable, 1, 10);
    has_ended = waitpid(child, &status, WNOHANG) != 0;
    std::array<char, 4096> piece{};
    for (ssize_t size = 0;
         output.size() <= kLargestAnswer && (size = read(ours.get(), piece.data(), piece.size())) > 0;) {
      output.append(piece.data(), size);
    }
    if (!has_ended && (std::chrono::steady_clock::now() > deadline || output.size() > kLargestAnswer)) {
      kill(-child, SIGKILL);
      waitpid(child, nullptr, 0);
      return FailedPrecondition("did not end within ", kLongestProcess.count(), " s and 1 MiB of output");
    }
  }
  if (status == 0) return output;
  return FailedPrecondition("failed with status ", WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

// `text_of` gives the value of each of AWS's names for the parts, or "".
template <typename TextOf>
std::optional<AwsGrant> KeysFrom(TextOf text_of) {
  AwsGrant grant{AwsKeys{text_of("AccessKeyId"), text_of("SecretAccessKey"),
                         FirstSet({text_of("SessionToken"), text_of("Token")})}};
  const std::string expiry = text_of("Expiration");
  if (!expiry.empty() && !absl::ParseTime(absl::RFC3339_full, expiry, &grant.expiry, nullptr)) return std::nullopt;
  return grant.secret->id.empty() || grant.secret->secret.empty() ? std::nullopt : std::optional(grant);
}

pugi::xml_node FindElement(const pugi::xml_document& document, absl::string_view name) {
  return document.find_node([name](const pugi::xml_node& node) { return node.name() == name; });
}

absl::StatusOr<AwsGrant> AskForKeysInJson(const KeyServices& services, const CredentialService& service,
                                          const HttpRequest& request) {
  SF_ASSIGN_OR_RETURN(const std::string body,
                      service.Ask(services.client.network().client, request, services.retry_for));
  simdjson::dom::parser parser;
  const Json answer(parser, body);
  if (std::optional<AwsGrant> keys = KeysFrom([&](const char* name) { return answer[name].Text(); })) return *keys;
  return FailedPrecondition(service.name, ": ", request.url.origin(), " answers with no keys; ", service.way_out);
}

// `signer` may be null.
absl::StatusOr<AwsGrant> AskSts(const KeyServices& services, const AwsRole& role, absl::string_view action,
                                absl::string_view more, const AwsKeys* signer) {
  const RemoteSettings& settings = services.client.settings();
  const std::string region = services.profile.Region(settings);
  SF_ASSIGN_OR_RETURN(Url url, ParseEndpoint(FirstSet({services.profile.Endpoint("sts"), AwsUrl("sts", region)}),
                                             "AWS_ENDPOINT_URL_STS"));
  HttpRequest request = services.client.RequestTo(std::move(url));
  request.method = "POST";
  request.ca_file = services.profile.CaFile(settings);
  request.headers["content-type"] = "application/x-www-form-urlencoded";
  request.body = absl::StrCat("Action=", action, "&Version=2011-06-15&RoleArn=", PercentEncode(role.arn),
                              "&RoleSessionName=", PercentEncode(FirstSet({role.session_name, "shardfeed"})), more);
  if (!role.duration_seconds.empty()) request.body += "&DurationSeconds=" + PercentEncode(role.duration_seconds);
  if (signer != nullptr) SignForAws(*signer, "sts", region, absl::Now(), request);
  const CredentialService sts{"the role " + Quoted(role.arn),
                              absl::StrCat("check the role's trust policy, and that the ",
                                           signer == nullptr ? "token is" : "source's keys are", " current"),
                              AwsErrorCode};
  SF_ASSIGN_OR_RETURN(const std::string body, sts.Ask(services.client.network().client, request, services.retry_for));
  pugi::xml_document document;
  document.load_buffer(body.data(), body.size());
  const pugi::xml_node credentials = FindElement(document, "Credentials");
  if (auto keys = KeysFrom([&](const char* name) { return std::string(credentials.child_value(name)); })) return *keys;
  return FailedPrecondition(sts.name, ": ", request.url.origin(), " answers with no keys; check AWS_ENDPOINT_URL_STS");
}

}  // namespace

absl::StatusOr<AwsGrant> KeysFromProcess(const std::string& command) {
  constexpr absl::string_view kWayOut = "; run it as the daemon's user to see why";
  const absl::StatusOr<std::string> output = OutputOf(command);
  if (!output.ok()) return FailedPrecondition("its credential_process ", output.status().message(), kWayOut);
  simdjson::dom::parser parser;
  const Json answer(parser, *output);
  const std::optional<AwsGrant> keys = KeysFrom([&](const char* name) { return answer[name].Text(); });
  if (keys && answer["Version"].Count() == 1) return *keys;
  return FailedPrecondition("its credential_process did not print JSON with Version 1, AccessKeyId, SecretAccessKey ",
                            "and a valid Expiration or none", kWayOut);
}

absl::StatusOr<AwsGrant> KeyServices::AssumeRole(const AwsRole& role, const AwsKeys& source) const {
  return AskSts(*this, role, "AssumeRole",
                role.external_id.empty() ? "" : "&ExternalId=" + PercentEncode(role.external_id), &source);
}

absl::StatusOr<AwsGrant> KeyServices::AssumeRoleWithWebIdentity(const AwsRole& role,
                                                                const std::string& token_file) const {
  if (role.arn.empty()) {
    return InvalidArgument("there is a web identity token but no role; set AWS_ROLE_ARN or role_arn");
  }
  const absl::StatusOr<std::string> token = ReadSmallFile(ExpandHome(token_file));
  if (!token.ok()) return FailedPrecondition(token.status().message(), "; check the web identity token's path");
  return AskSts(*this, role, "AssumeRoleWithWebIdentity",
                "&WebIdentityToken=" + PercentEncode(absl::StripAsciiWhitespace(*token)), nullptr);
}

absl::StatusOr<std::optional<Url>> ContainerKeysUrl() {
  const std::string relative = Variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  const std::string whole =
      relative.empty() ? Variable("AWS_CONTAINER_CREDENTIALS_FULL_URI") : "http://169.254.170.2" + relative;
  if (whole.empty()) return std::nullopt;
  // The request has a token, so in the clear it goes only to the addresses that AWS's agents have.
  constexpr auto kAgents = std::to_array<absl::string_view>({"169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"});
  const absl::StatusOr<Url> url = ParseUrl(whole);
  const auto is_at = [&](absl::string_view agent) {
    return absl::StartsWith(url->authority + ":", absl::StrCat(agent, ":"));
  };
  if (url.ok() && !url->is_bucket() &&
      (url->scheme == "https" || url->is_loopback() || std::ranges::any_of(kAgents, is_at))) {
    return *url;
  }
  return InvalidArgument("the container's credentials are at an address that is not trusted; set ",
                         "AWS_CONTAINER_CREDENTIALS_FULL_URI to one with https://, on loopback, or of ECS or EKS");
}

absl::StatusOr<AwsGrant> KeyServices::FromContainer(const Url& url) const {
  HttpRequest request = client.RequestTo(url);
  request.shuns_proxy = url.scheme == "http";
  const std::string file = Variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  SF_ASSIGN_OR_RETURN(std::string token, file.empty()
                                             ? Variable("AWS_CONTAINER_AUTHORIZATION_TOKEN")
                                             : ReadSettingFile(file, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"));
  absl::StripAsciiWhitespace(&token);
  if (std::ranges::any_of(token, absl::ascii_iscntrl)) {
    return InvalidArgument("the container's authorization token holds a control character; write it on one line");
  }
  if (!token.empty()) request.secret_headers["authorization"] = token;
  return AskForKeysInJson(*this, {"its credentials", "check that the task or the pod has a role"}, request);
}

absl::StatusOr<AwsGrant> KeyServices::FromInstance() const {
  const std::string address =
      FirstSet({client.settings().Get("instance_endpoint").value_or(""), Variable("AWS_EC2_METADATA_SERVICE_ENDPOINT"),
                profile.Get("ec2_metadata_service_endpoint"), "http://169.254.169.254"});
  SF_ASSIGN_OR_RETURN(const Url root, ParseEndpoint(address, "remote.instance_endpoint"));
  const CredentialService service{"the instance's metadata",
                                  "check that it has a role, and in a container that its hop limit is 2 or more"};
  HttpRequest request = client.RequestTo(root.Below("/latest/api/token"));
  request.shuns_proxy = true;
  request.timeout = std::min(request.timeout, kMetadataTimeout);
  request.method = "PUT";
  request.headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "300"}};
  const auto ask_for_word = [&]() -> absl::StatusOr<std::string> {
    SF_ASSIGN_OR_RETURN(const std::string body,
                        service.Ask(client.network().client, request, std::min(retry_for, kMetadataPatience)));
    return CheckedToken(body, "the answer of the instance's metadata");
  };
  SF_ASSIGN_OR_RETURN(request.secret_headers["x-aws-ec2-metadata-token"], ask_for_word());
  request.method = "GET";
  request.headers.clear();
  request.url = root.Below("/latest/meta-data/iam/security-credentials/");
  SF_ASSIGN_OR_RETURN(const std::string role, ask_for_word());
  request.url = request.url.Below("/" + PercentEncode(role, "+=,@"));
  return AskForKeysInJson(*this, service, request);
}

std::string AwsErrorWord(const HttpResponse& response, absl::string_view name) {
  pugi::xml_document document;
  document.load_buffer(response.body.data(), response.body.size());
  return ShortWordOrNothing(FindElement(document, name).child_value());
}

}  // namespace shardfeed::server
