#ifndef SHARDFEED_SERVER_STORAGE_S3_S3_ACCOUNT_H_
#define SHARDFEED_SERVER_STORAGE_S3_S3_ACCOUNT_H_

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/storage/remote/http_client.h"
#include "server/storage/remote/settings.h"
#include "server/storage/s3/profile.h"
#include "server/storage/s3/signature.h"

namespace shardfeed::server {

// Where a dataset's s3:// URLs lead, and with which keys: from its settings, the environment and AWS's shared files.
// It asks no instance metadata service. Thread-safe.
class S3Account {
 public:
  // Who signed a request, and for where.
  struct Signer {
    std::optional<AwsKeys> keys;
    std::string origin;  // Of the keys, for people.
    std::string region;
  };

  // Both outlive it.
  S3Account(const RemoteSettings& settings, HttpClient& client) : settings_(settings), client_(client) {}

  // Turns a request for an s3:// URL into a signed one for HTTP.
  absl::StatusOr<Signer> Address(HttpRequest& request);

  // Learns from a refusal, and returns whether the request would now be sent with other keys or to another region.
  bool Reconsider(const std::string& bucket, const Signer& signer, const HttpResponse& refusal);

  // The store that s3:// stands for; empty for AWS.
  absl::StatusOr<std::string> Endpoint();

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status ReadProfileIfDue();
  absl::Status RenewKeysIfDue();
  absl::StatusOr<Signer> FindKeys(std::chrono::seconds retry_for);
  absl::StatusOr<Signer> KeysOfProfile(std::chrono::seconds retry_for);
  absl::StatusOr<AwsKeys> AskSts(const std::string& token_file, const std::string& role, const std::string& session,
                                 std::chrono::seconds retry_for);
  std::string ConfiguredEndpoint() const;
  std::string ConfiguredRegion() const;
  std::string CaFile() const;

  const RemoteSettings& settings_;
  HttpClient& client_;
  std::mutex mutex_;
  std::optional<AwsProfile> profile_;
  Clock::time_point next_profile_read_;
  absl::StatusOr<Signer> signer_;
  absl::Time renew_at_ = absl::InfinitePast();
  Clock::time_point next_forced_renewal_;
  std::map<std::string, std::string> regions_;  // By bucket, where the store has named another.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_S3_S3_ACCOUNT_H_
