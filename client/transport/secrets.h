// From credentials as they are given to what a connection needs.
#ifndef SHARDFEED_CLIENT_TRANSPORT_SECRETS_H_
#define SHARDFEED_CLIENT_TRANSPORT_SECRETS_H_

#include <string>

#include "absl/status/statusor.h"
#include "shardfeed/credentials.h"

namespace shardfeed {

// Fills in what the environment has, sets `tls` if anything implies it, and checks that the files can be used.
absl::StatusOr<Credentials> CompleteCredentials(Credentials given);

// The files' contents. Each is empty if it is not set.
struct Secrets {
  std::string token;
  std::string ca;
  std::string cert;
  std::string key;
};

// Errors show no secret.
absl::StatusOr<Secrets> ReadSecrets(const Credentials& complete);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_TRANSPORT_SECRETS_H_
