// The calls that the library and the relay both make.
#ifndef SHARDFEED_CLIENT_REQUESTS_H_
#define SHARDFEED_CLIENT_REQUESTS_H_

#include <span>
#include <string>

#include "client/replicas/connection.h"
#include "client/transport/raw_batch.h"
#include "shardfeed/client.h"
#include "shardfeed/v1/feed.pb.h"

namespace shardfeed {

// What the options leave out comes from the launcher's variables.
absl::StatusOr<v1::StreamRequest> ToStreamRequest(const StreamOptions& options, const Connection& connection);

// Has the connection keep the versions that the request's run reads. The calls below do that for the launcher's rank,
// unless it has been done.
absl::Status SettleVersions(Connection& connection, v1::StreamRequest request);

// For a daemon that gives no versions. That release ignores what it does not know.
absl::Status CheckFirstReleaseWillDo(const v1::StreamRequest& request);

v1::FetchRequest ToFetchRequest(const std::string& dataset, const View& view, std::span<const uint64_t> ids);

absl::StatusOr<RawBatch> Fetch(Connection& connection, v1::FetchRequest request, const Allocator& allocate);

absl::StatusOr<v1::Schema> Describe(Connection& connection, const std::string& dataset, const View& view);

absl::StatusOr<Lengths> GetLengths(Connection& connection, const std::string& dataset, const std::string& field,
                                   const View& view);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_REQUESTS_H_
