#include "client/transport/secrets.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

absl::StatusOr<std::string> ReadPem(const std::string& path, absl::string_view setting, absl::string_view kind) {
  if (path.empty()) return "";
  SF_ASSIGN_OR_RETURN(std::string text, ReadSettingFile(path, setting));
  if (absl::StrContains(text, absl::StrCat(kind, "-----")) && !absl::StrContains(text, "ENCRYPTED")) return text;
  return InvalidArgument(Printable(path), ": it holds no ", absl::AsciiStrToLower(kind), "; give ", setting,
                         " a file in PEM, with no password");
}

}  // namespace

absl::StatusOr<Credentials> CompleteCredentials(Credentials given) {
  if (given.token.empty() && given.token_file.empty()) {
    given.token = Variable("SHARDFEED_TOKEN");
    given.token_file = Variable("SHARDFEED_TOKEN_FILE");
  }
  if (!given.token.empty() && !given.token_file.empty()) {
    return InvalidArgument("both a token and a token file are set; keep one");
  }
  const std::string wants_tls = absl::AsciiStrToLower(Variable("SHARDFEED_TLS"));
  if (!wants_tls.empty() && wants_tls != "0" && wants_tls != "false" && wants_tls != "1" && wants_tls != "true") {
    return InvalidArgument("SHARDFEED_TLS is ", Quoted(wants_tls), "; set it to 1 or 0");
  }
  given.tls |= wants_tls == "1" || wants_tls == "true";
  for (const auto& [setting, variable] :
       {std::pair(&given.tls_ca, "SHARDFEED_TLS_CA"), std::pair(&given.tls_cert, "SHARDFEED_TLS_CERT"),
        std::pair(&given.tls_key, "SHARDFEED_TLS_KEY"),
        std::pair(&given.tls_server_name, "SHARDFEED_TLS_SERVER_NAME")}) {
    if (setting->empty()) *setting = Variable(variable);
    given.tls |= !setting->empty();
  }
  if (given.tls_cert.empty() != given.tls_key.empty()) {
    return InvalidArgument("only one of a certificate and its key is set; give both --tls-cert and --tls-key");
  }
  SF_RETURN_IF_ERROR(ReadSecrets(given).status());
  return given;
}

absl::StatusOr<Secrets> ReadSecrets(const Credentials& complete) {
  constexpr size_t kLongestToken = 4096;
  Secrets secrets{complete.token};
  if (!complete.token_file.empty()) {
    if (std::error_code error; !std::filesystem::exists(complete.token_file, error) && !error) {
      // Not named, since it may be the secret itself.
      return InvalidArgument(
          "the token file does not exist; give --token-file or SHARDFEED_TOKEN_FILE a path, or put "
          "the secret itself in SHARDFEED_TOKEN");
    }
    SF_ASSIGN_OR_RETURN(secrets.token, ReadSettingFile(complete.token_file, "--token-file or SHARDFEED_TOKEN_FILE"));
  }
  absl::StripAsciiWhitespace(&secrets.token);
  if (secrets.token.empty() && !complete.token_file.empty()) {
    return InvalidArgument(Printable(complete.token_file), ": it is empty; put the token's secret in it");
  }
  if (secrets.token.size() > kLongestToken ||
      !std::all_of(secrets.token.begin(), secrets.token.end(), absl::ascii_isgraph)) {
    return InvalidArgument("the token", complete.token_file.empty() ? "" : " in " + Printable(complete.token_file),
                           " is not one word of ASCII; give the secret alone, in UTF-8");
  }
  SF_ASSIGN_OR_RETURN(secrets.ca, ReadPem(complete.tls_ca, "--tls-ca or SHARDFEED_TLS_CA", "CERTIFICATE"));
  SF_ASSIGN_OR_RETURN(secrets.cert, ReadPem(complete.tls_cert, "--tls-cert or SHARDFEED_TLS_CERT", "CERTIFICATE"));
  SF_ASSIGN_OR_RETURN(secrets.key, ReadPem(complete.tls_key, "--tls-key or SHARDFEED_TLS_KEY", "PRIVATE KEY"));
  return secrets;
}

}  // namespace shardfeed
