#ifndef SHARDFEED_SERVER_RPC_AUTHENTICATOR_H_
#define SHARDFEED_SERVER_RPC_AUTHENTICATOR_H_

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/dataset/caller.h"

namespace shardfeed::server {

struct Token {
  std::vector<std::string> secrets;
  Caller caller;
};

// Nothing if the daemon asks for none.
using Tokens = std::optional<std::vector<Token>>;

// What a request shows of its sender.
struct Proof {
  std::string authorization;     // The header.
  bool has_certificate = false;  // One that has been verified.
};

// Decides who a request is from. Thread-safe.
class Authenticator {
 public:
  explicit Authenticator(bool needs_certificate) : needs_certificate_(needs_certificate) {}

  void SetTokens(const Tokens& tokens);

  // Errors are Unauthenticated, and show nothing of the proof.
  absl::StatusOr<Caller> Identify(const Proof& proof) const;

 private:
  const bool needs_certificate_;
  mutable std::mutex mutex_;
  // By a secret's digest, so that the time of a search says nothing of any secret.
  std::optional<std::map<std::string, Caller>> callers_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_AUTHENTICATOR_H_
