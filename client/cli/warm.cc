#include "client/cli/warm.h"

#include <iostream>
#include <thread>

#include "client/replicas/connection.h"
#include "common/status.h"
#include "common/text.h"
#include "proto/convert.h"
#include "shardfeed/v1/feed.grpc.pb.h"

namespace shardfeed {
namespace {

// `prefix` starts each line. What has been fetched stays, so a call that is made again goes on from there.
absl::Status WarmOne(Connection& connection, const v1::WarmRequest& request, const std::string& prefix) {
  constexpr std::chrono::seconds kBetweenLines(5);
  auto next_line = std::chrono::steady_clock::now() + kBetweenLines;
  v1::WarmProgress progress;
  SF_RETURN_IF_ERROR(connection.Call([&](const Channel& channel) {
    grpc::ClientContext context;
    channel.Authorize(context);
    v1::Feed::Stub stub(channel.grpc);
    const auto reader = stub.Warm(&context, request);
    while (reader->Read(&progress)) {
      if (std::chrono::steady_clock::now() < next_line) continue;
      next_line = std::chrono::steady_clock::now() + kBetweenLines;
      std::cerr << absl::StrCat(prefix, FormatSize(progress.done_bytes()), " of ", FormatSize(progress.total_bytes()),
                                "\n");
    }
    const grpc::Status status = reader->Finish();
    if (status.error_code() == grpc::UNIMPLEMENTED && status.error_message().empty()) {
      return Outcome{Unimplemented("the daemon is too old to warm its cache; upgrade it"), true};
    }
    return Outcome::Of(status, context);
  }));
  std::cout << absl::StrCat(prefix,
                            progress.total_bytes() == 0
                                ? "its files are read where they lie, so there is nothing to fetch"
                                : FormatSize(progress.total_bytes()) + " are in the disk cache",
                            "\n");
  return absl::OkStatus();
}

}  // namespace

absl::Status WarmCaches(const ClientOptions& client_options, const StreamOptions& options) {
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> all, Connection::Create(client_options));
  v1::WarmRequest request;
  request.set_dataset(ValidUtf8(options.dataset));
  *request.mutable_view() = ToProto(options.view);
  const std::string subject = absl::StrCat("dataset ", Quoted(options.dataset), ": ");
  const std::vector<Replica> replicas = all->Replicas();
  if (replicas.size() == 1) return WarmOne(*all, request, subject);
  std::vector<absl::Status> results(replicas.size());
  std::vector<std::jthread> threads;
  threads.reserve(replicas.size());
  for (size_t i = 0; i < replicas.size(); ++i) {
    threads.emplace_back([&, i] {
      const std::string target = Printable(replicas[i].target);
      results[i] = About(target, WarmOne(*all->Only(replicas[i]), request, absl::StrCat(target, ": ", subject)));
    });
  }
  threads.clear();
  absl::Status first;
  for (const absl::Status& result : results) first.Update(result);
  return first;
}

}  // namespace shardfeed
