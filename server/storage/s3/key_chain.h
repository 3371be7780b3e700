#ifndef SHARDFEED_SERVER_STORAGE_S3_KEY_CHAIN_H_
#define SHARDFEED_SERVER_STORAGE_S3_KEY_CHAIN_H_

#include "server/storage/s3/temporary_keys.h"

namespace shardfeed::server {

// The first keys that are set: the dataset's, the environment's, the profile's, the container's, and if they are asked
// for the instance's. With none, access is anonymous. Errors show no secret.
absl::StatusOr<AwsGrant> FindAwsKeys(const KeyServices& services);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_S3_KEY_CHAIN_H_
