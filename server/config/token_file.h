#ifndef SHARDFEED_SERVER_CONFIG_TOKEN_FILE_H_
#define SHARDFEED_SERVER_CONFIG_TOKEN_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/rpc/authenticator.h"

namespace shardfeed::server {

// docs/access.md gives the format. Messages give the file and the line, and never a secret. What only takes access away
// is a warning and no error, or the old tokens would stay.
absl::StatusOr<std::vector<Token>> ReadTokenFile(const std::string& path, std::vector<std::string>& warnings);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONFIG_TOKEN_FILE_H_
