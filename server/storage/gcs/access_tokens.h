#ifndef SHARDFEED_SERVER_STORAGE_GCS_ACCESS_TOKENS_H_
#define SHARDFEED_SERVER_STORAGE_GCS_ACCESS_TOKENS_H_

#include <chrono>
#include <string>

#include "server/storage/remote/credentials.h"
#include "server/storage/remote/store_client.h"

namespace shardfeed::server {

using GoogleGrant = Renewed<std::string>::Grant;

// From the first credentials that are set: the dataset's, the environment's, gcloud's application default, and if they
// are asked for the instance's. With none, access is anonymous. Errors show no secret.
absl::StatusOr<GoogleGrant> FindGoogleToken(StoreClient& client, std::chrono::seconds retry_for);

// The reason in an error from one of Google's services, or "".
std::string GoogleErrorCode(const HttpResponse& refusal);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_GCS_ACCESS_TOKENS_H_
