#ifndef SHARDFEED_SERVER_STORAGE_S3_S3_ACCOUNT_H_
#define SHARDFEED_SERVER_STORAGE_S3_S3_ACCOUNT_H_

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/storage/s3/temporary_keys.h"

namespace shardfeed::server {

// Where a dataset's s3:// URLs lead, and with which keys: from its settings, the environment and AWS's shared files.
// Thread-safe.
class S3Account {
 public:
  // Who signed a request, and for where.
  struct Signer {
    AwsGrant grant;
    std::string region;
  };

  explicit S3Account(StoreClient& client) : client_(client), settings_(client.settings()), keys_(settings_) {}

  // Turns a request for an s3:// URL into a signed one for HTTP.
  absl::StatusOr<Signer> Address(HttpRequest& request);

  // Learns from a refusal, and returns whether the request would now be sent with other keys or to another region.
  bool Reconsider(const std::string& bucket, const Signer& signer, const HttpResponse& refusal);

  // The store that s3:// stands for; empty for AWS.
  absl::StatusOr<std::string> Endpoint();

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status ReadProfileIfDue();
  absl::StatusOr<AwsGrant> FindKeys(std::chrono::seconds retry_for) const;
  std::string ConfiguredEndpoint() const;

  StoreClient& client_;
  const RemoteSettings& settings_;
  std::mutex mutex_;
  std::optional<AwsProfile> profile_;
  Clock::time_point next_profile_read_;
  Renewed<AwsKeys> keys_;
  std::map<std::string, std::string> regions_;  // By bucket, where the store has named another.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_S3_S3_ACCOUNT_H_
