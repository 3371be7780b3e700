// From the flags and the files that they name, to all that the daemon runs with.
#ifndef SHARDFEED_SERVER_APP_SETUP_H_
#define SHARDFEED_SERVER_APP_SETUP_H_

#include <optional>
#include <string>
#include <vector>

#include "server/app/file_watch.h"
#include "server/config/config.h"
#include "server/rpc/authenticator.h"
#include "server/rpc/tls.h"

namespace shardfeed::server {

struct Flags {
  std::vector<std::string> paths;
  std::optional<std::string> name;
  std::vector<std::string> fields;
  FormatOptions options;
  std::optional<std::string> config;
  std::optional<std::string> tokenizer;
  ServerSettings server;
  std::optional<std::string> lease;  // Of a daemon of shardfeed.serve(), which is its user's alone and never reloads.
};

struct Setup {
  Config config;  // With the flags over it.
  Tokens tokens;
  std::optional<Tls> tls;
  std::vector<std::string> warnings;
};

// Both add the files that they read to `watch`. `running` is set for a reload.
absl::StatusOr<Setup> LoadSetup(const Flags& flags, const ServerSettings* running, FileWatch& watch);

// Reads the tokens and the certificate again, and keeps those that can't be read.
void RenewSecrets(Setup& setup, FileWatch& watch);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_APP_SETUP_H_
