// Keys that expire, from where a profile or the environment says to get them. Errors show no secret.
#ifndef SHARDFEED_SERVER_STORAGE_S3_TEMPORARY_KEYS_H_
#define SHARDFEED_SERVER_STORAGE_S3_TEMPORARY_KEYS_H_

#include <chrono>
#include <string>

#include "absl/status/statusor.h"
#include "server/storage/remote/credentials.h"
#include "server/storage/remote/store_client.h"
#include "server/storage/s3/profile.h"
#include "server/storage/s3/signature.h"

namespace shardfeed::server {

using AwsGrant = Renewed<AwsKeys>::Grant;

// Runs a profile's credential_process through the shell, for at most a minute.
absl::StatusOr<AwsGrant> KeysFromProcess(const std::string& command);

struct AwsRole {
  std::string arn;
  std::string session_name;
  std::string external_id;
  std::string duration_seconds;
};

// Asks AWS's services. The grants have no origin yet.
struct KeyServices {
  StoreClient& client;
  const AwsProfile& profile;  // The one that the dataset uses, which says where STS is.
  std::chrono::seconds retry_for;

  absl::StatusOr<AwsGrant> AssumeRole(const AwsRole& role, const AwsKeys& source) const;
  absl::StatusOr<AwsGrant> AssumeRoleWithWebIdentity(const AwsRole& role, const std::string& token_file) const;
  absl::StatusOr<AwsGrant> FromContainer(const Url& url) const;
  absl::StatusOr<AwsGrant> FromInstance() const;
};

// Where ECS, Batch, SageMaker or EKS Pod Identity have said that keys are to be had. Nothing if none has.
absl::StatusOr<std::optional<Url>> ContainerKeysUrl();

// An element of an error from S3 or STS if it is one short word, or else "". The rest may repeat a secret.
std::string AwsErrorWord(const HttpResponse& response, absl::string_view name);
inline std::string AwsErrorCode(const HttpResponse& response) { return AwsErrorWord(response, "Code"); }

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_S3_TEMPORARY_KEYS_H_
