// AWS's shared credentials and config files.
#ifndef SHARDFEED_SERVER_STORAGE_S3_PROFILE_H_
#define SHARDFEED_SERVER_STORAGE_S3_PROFILE_H_

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace shardfeed::server {

struct AwsProfile {
  std::string name;
  std::map<std::string, std::string> settings;  // Nested ones as "s3.addressing_style".

  // Empty if it is not set.
  std::string Get(const std::string& key) const;
};

// Reads both files anew. With no `name` it takes AWS_PROFILE, or else "default", which alone need not exist.
absl::StatusOr<AwsProfile> ReadAwsProfile(const std::optional<std::string>& name);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_S3_PROFILE_H_
