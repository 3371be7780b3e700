// Keys that expire, from where a profile or the environment says to get them. Errors show no secret.
#ifndef SHARDFEED_SERVER_STORAGE_S3_TEMPORARY_KEYS_H_
#define SHARDFEED_SERVER_STORAGE_S3_TEMPORARY_KEYS_H_

#include <chrono>
#include <string>

#include "absl/status/statusor.h"
#include "server/storage/remote/http_client.h"
#include "server/storage/s3/signature.h"

namespace shardfeed::server {

// Runs a profile's credential_process through the shell, for at most a minute.
absl::StatusOr<AwsKeys> KeysFromProcess(const std::string& command);

struct WebIdentity {
  std::string token_file;
  std::string role;
  std::string session_name;
};

// Trades the token for keys. `sts` has the service's URL, and how to reach it.
absl::StatusOr<AwsKeys> KeysFromWebIdentity(const WebIdentity& identity, HttpRequest sts,
                                            std::chrono::seconds retry_for, HttpClient& client);

// The <Code> in an error from S3 or STS, or "". The rest of such an answer may repeat a secret.
std::string AwsErrorCode(const HttpResponse& response);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_S3_TEMPORARY_KEYS_H_
