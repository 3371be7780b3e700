// AWS's shared credentials and config files.
#ifndef SHARDFEED_SERVER_STORAGE_S3_PROFILE_H_
#define SHARDFEED_SERVER_STORAGE_S3_PROFILE_H_

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/storage/remote/settings.h"

namespace shardfeed::server {

struct AwsProfile {
  std::string name;
  std::map<std::string, std::string>
      settings;  // Nested ones as "s3.addressing_style", and its services as "services.s3.endpoint_url".

  // Empty if it is not set.
  std::string Get(const std::string& key) const;

  // With the dataset's settings and the environment before its own. The endpoint is empty for AWS's.
  std::string Endpoint(const std::string& service) const;
  std::string Region(const RemoteSettings& remote) const;
  std::string CaFile(const RemoteSettings& remote) const;
};

std::string AwsUrl(absl::string_view service, const std::string& region);

// Reads both files anew. With no `name` it takes AWS_PROFILE, or else "default", which alone need not exist. `setting`
// is where the name is from.
absl::StatusOr<AwsProfile> ReadAwsProfile(const std::optional<std::string>& name, absl::string_view setting);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_S3_PROFILE_H_
