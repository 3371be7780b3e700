#include "server/storage/s3/temporary_keys.h"

#include <fcntl.h>
#include <poll.h>
#include <simdjson.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <pugixml.hpp>

#include "absl/strings/ascii.h"
#include "common/handle.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"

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
std::optional<AwsKeys> KeysFrom(TextOf text_of) {
  AwsKeys keys{text_of("AccessKeyId"), text_of("SecretAccessKey"), text_of("SessionToken")};
  const std::string expiry = text_of("Expiration");
  if (!expiry.empty() && !absl::ParseTime(absl::RFC3339_full, expiry, &keys.expiry, nullptr)) return std::nullopt;
  return keys.id.empty() || keys.secret.empty() ? std::nullopt : std::optional(keys);
}

pugi::xml_node FindElement(const pugi::xml_document& document, absl::string_view name) {
  return document.find_node([name](const pugi::xml_node& node) { return node.name() == name; });
}

}  // namespace

absl::StatusOr<AwsKeys> KeysFromProcess(const std::string& command) {
  constexpr absl::string_view kWayOut = "; run it as the daemon's user to see why";
  const absl::StatusOr<std::string> output = OutputOf(command);
  if (!output.ok()) return FailedPrecondition("its credential_process ", output.status().message(), kWayOut);
  simdjson::dom::parser parser;
  const simdjson::simdjson_result<simdjson::dom::element> document = parser.parse(*output);
  const std::optional<AwsKeys> keys = KeysFrom([&](const char* name) {
    std::string_view text;
    return document[name].get(text) == simdjson::SUCCESS ? std::string(text) : "";
  });
  if (int64_t version = 0; keys && document["Version"].get(version) == simdjson::SUCCESS && version == 1) return *keys;
  return FailedPrecondition("its credential_process did not print JSON with Version 1, AccessKeyId, SecretAccessKey ",
                            "and a valid Expiration or none", kWayOut);
}

absl::StatusOr<AwsKeys> KeysFromWebIdentity(const WebIdentity& identity, HttpRequest sts,
                                            std::chrono::seconds retry_for, HttpClient& client) {
  const std::string subject = "web identity for the role " + Quoted(identity.role);
  sts.method = "POST";
  sts.body_limit = kLargestAnswer;
  const auto prepare = [&]() -> absl::StatusOr<HttpRequest> {
    const absl::StatusOr<std::string> token = ReadSmallFile(identity.token_file);
    if (!token.ok()) return FailedPrecondition(subject, ": ", token.status().message(), "; check the token's path");
    sts.body = absl::StrCat(
        "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=", PercentEncode(identity.role),
        "&RoleSessionName=", PercentEncode(identity.session_name.empty() ? "shardfeed" : identity.session_name),
        "&WebIdentityToken=", PercentEncode(absl::StripAsciiWhitespace(*token)));
    return sts;
  };
  const auto check = [&](const HttpResponse& response) {
    if (response.status == 200) return absl::OkStatus();
    const std::string code = AwsErrorCode(response);
    if (code == "IDPCommunicationError" || code == "Throttling") return absl::UnavailableError(code);
    return absl::PermissionDeniedError(absl::StrCat(subject, ": ", sts.url.origin(), " refuses the token (HTTP ",
                                                    response.status, code.empty() ? "" : " ", code,
                                                    "); check the role's trust policy, and that the token is current"));
  };
  SF_ASSIGN_OR_RETURN(const HttpResponse response, client.Call({subject, retry_for, prepare, check}));
  pugi::xml_document document;
  document.load_buffer(response.body.data(), response.body.size());
  const pugi::xml_node credentials = FindElement(document, "Credentials");
  const std::optional<AwsKeys> keys =
      KeysFrom([&](const char* name) { return std::string(credentials.child_value(name)); });
  if (keys) return *keys;
  return FailedPrecondition(subject, ": ", sts.url.origin(), " answers with no keys; check AWS_ENDPOINT_URL_STS");
}

std::string AwsErrorCode(const HttpResponse& response) {
  pugi::xml_document document;
  document.load_buffer(response.body.data(), response.body.size());
  const std::string code = FindElement(document, "Code").child_value();
  return code.size() <= 64 && std::all_of(code.begin(), code.end(), absl::ascii_isalpha) ? code : "";
}

}  // namespace shardfeed::server
