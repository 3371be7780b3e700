#ifndef SHARDFEED_SERVER_APP_TOKEN_FILE_H_
#define SHARDFEED_SERVER_APP_TOKEN_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/rpc/authenticator.h"

namespace shardfeed::server {

// docs/access.md gives the format. Errors give the file and the line, and never a secret.
absl::StatusOr<std::vector<Token>> ReadTokenFile(const std::string& path);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_APP_TOKEN_FILE_H_
