// AWS Signature Version 4. libcurl's own leaves out a header that S3 demands, and has encoded paths wrongly.
#ifndef SHARDFEED_SERVER_STORAGE_S3_SIGNATURE_H_
#define SHARDFEED_SERVER_STORAGE_S3_SIGNATURE_H_

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "server/storage/remote/exchange.h"

namespace shardfeed::server {

struct AwsKeys {
  std::string id;
  std::string secret;
  std::string session_token;

  bool operator==(const AwsKeys&) const = default;
};

// Adds the secret headers for a request to a service, such as "s3". Its path and query are encoded as by PercentEncode,
// and the query's parameters are sorted.
void SignForAws(const AwsKeys& keys, absl::string_view service, const std::string& region, absl::Time now,
                HttpRequest& request);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_S3_SIGNATURE_H_
