#ifndef SHARDFEED_COMMON_INCLUDE_SHARDFEED_CREDENTIALS_H_
#define SHARDFEED_COMMON_INCLUDE_SHARDFEED_CREDENTIALS_H_

#include <string>

namespace shardfeed {

// How a client and a daemon know each other. What is left out comes from the variable of its name, such as
// SHARDFEED_TOKEN_FILE. Files are read for each connection, so they may be renewed. docs/access.md has the details.
struct Credentials {
  // At most one of these.
  std::string token;
  std::string token_file;

  // Any of these turns TLS on, except on a Unix socket.
  bool tls = false;
  std::string tls_ca;  // The authorities to trust, in place of the system's.
  std::string tls_cert;
  std::string tls_key;
  std::string tls_server_name;  // The name in the daemon's certificate, if that is not the one in its address.
};

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_INCLUDE_SHARDFEED_CREDENTIALS_H_
