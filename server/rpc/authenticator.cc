#include "server/rpc/authenticator.h"

#include <openssl/sha.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace shardfeed::server {
namespace {

std::string Digest(absl::string_view secret) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(secret.data()), secret.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

}  // namespace

void Authenticator::SetTokens(const Tokens& tokens) {
  std::lock_guard lock(mutex_);
  callers_.reset();
  if (!tokens) return;
  callers_.emplace();
  for (const Token& token : *tokens) {
    for (const std::string& secret : token.secrets) callers_->emplace(Digest(secret), token.caller);
  }
}

absl::StatusOr<Caller> Authenticator::Identify(const Proof& proof) const {
  constexpr absl::string_view kScheme = "Bearer ";
  if (needs_certificate_ && !proof.has_certificate) {
    return absl::UnauthenticatedError(
        "the daemon wants a client certificate; give --tls-cert and --tls-key, or set SHARDFEED_TLS_CERT and "
        "SHARDFEED_TLS_KEY");
  }
  std::lock_guard lock(mutex_);
  if (!callers_) return Caller();
  const absl::string_view header = proof.authorization;
  if (!absl::StartsWithIgnoreCase(header, kScheme)) {
    return absl::UnauthenticatedError(
        "the daemon wants a bearer token; give --token-file, or set SHARDFEED_TOKEN or SHARDFEED_TOKEN_FILE");
  }
  const auto found = callers_->find(Digest(absl::StripAsciiWhitespace(header.substr(kScheme.size()))));
  if (found != callers_->end()) return found->second;
  return absl::UnauthenticatedError("the daemon does not know this token; ask its admin for a current one");
}

}  // namespace shardfeed::server
