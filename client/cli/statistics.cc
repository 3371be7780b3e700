#include "client/cli/statistics.h"

#include <iostream>

#include "absl/strings/str_format.h"
#include "client/replicas/connection.h"
#include "common/status.h"
#include "common/text.h"
#include "proto/json.h"
#include "shardfeed/v1/feed.grpc.pb.h"

namespace shardfeed {

absl::Status PrintStatistics(const ClientOptions& client_options, const StreamOptions& options,
                             const std::string& field, bool as_json) {
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> connection, Connection::Create(client_options));
  v1::GetStatisticsRequest request;
  request.set_dataset(ValidUtf8(options.dataset));
  request.set_field(ValidUtf8(field));
  request.set_subset(ValidUtf8(options.view.subset));
  v1::Statistics statistics;
  SF_RETURN_IF_ERROR(connection->Call([&](const Channel& channel) {
    grpc::ClientContext context;
    channel.Authorize(context);
    return Outcome::Of(v1::Feed::Stub(channel.grpc).GetStatistics(&context, request, &statistics), context);
  }));
  if (const auto json = as_json ? ToJson(statistics, JsonKeys::kCamelCase) : std::nullopt) {
    std::cout << *json << "\n";
    return absl::OkStatus();
  }
  std::vector<std::vector<std::string>> rows = {{"CHANNEL", "VALUES", "MEAN", "DEVIATION", "MINIMUM", "MAXIMUM"}};
  for (const v1::Statistics::Channel& channel : statistics.channels()) {
    rows.push_back({Printable(channel.name()), FormatCount(channel.count())});
    for (const double number : {channel.mean(), channel.deviation(), channel.minimum(), channel.maximum()}) {
      rows.back().push_back(channel.count() == 0 ? "-" : absl::StrFormat("%.7g", number));
    }
  }
  std::cout << FormatTable(rows, "");
  return absl::OkStatus();
}

}  // namespace shardfeed
