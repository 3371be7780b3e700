#ifndef SHARDFEED_SERVER_RPC_TLS_H_
#define SHARDFEED_SERVER_RPC_TLS_H_

#include <ctime>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

struct ssl_ctx_st;

namespace shardfeed::server {

// The daemon's certificate and key, and the authorities of its clients. They have been checked against each other.
struct Tls {
  std::string identity;   // The key and then the chain, in PEM.
  std::string client_ca;  // Empty if clients need no certificate.
  std::time_t expiry = 0;
  std::shared_ptr<ssl_ctx_st> context;  // It verifies a client's certificate, but demands none.
};

// Errors name the file.
absl::StatusOr<Tls> LoadTls(const std::string& cert_path, const std::string& key_path,
                            const std::optional<std::string>& client_ca_path);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_TLS_H_
