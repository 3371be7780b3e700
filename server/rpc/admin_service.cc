#include "server/rpc/admin_service.h"

#include "common/status.h"
#include "common/text.h"
#include "proto/convert.h"
#include "server/base/log.h"
#include "server/rpc/status.h"

namespace shardfeed::server {
namespace {

std::string NameOfAdmin(const Caller& caller) {
  return caller.token.empty() ? "an admin on the daemon's host" : "the token " + Quoted(caller.token);
}

}  // namespace

grpc::Status AdminService::ListDatasets(grpc::ServerContext* context, const v1::ListDatasetsRequest*,
                                        v1::ListDatasetsResponse* response) {
  return gate_.Serve(*context, [&](const Caller& caller) {
    *response = DatasetsFor(feed_, caller);
    return absl::OkStatus();
  });
}

grpc::Status AdminService::GetStatus(grpc::ServerContext* context, const v1::GetStatusRequest* request,
                                     v1::GetStatusResponse* response) {
  return gate_.Serve(*context, [&](const Caller& caller) {
    SF_ASSIGN_OR_RETURN(*response, StatusFor(feed_, load_, caller, *request));
    return absl::OkStatus();
  });
}

grpc::Status AdminService::CancelJob(grpc::ServerContext* context, const v1::CancelJobRequest* request,
                                     v1::CancelJobResponse* response) {
  return gate_.Serve(*context, Gate::Need::kAdmin, [&](const Caller& caller) {
    const Cancellations::Pattern pattern{request->job(), SF_OPTIONAL(*request, run), SF_OPTIONAL(*request, token)};
    SF_ASSIGN_OR_RETURN(const uint64_t streams,
                        feed_.cancellations().Cancel(pattern, NameOfAdmin(caller), Cancellations::Clock::now()));
    LogInfo(absl::StrCat(NameOfAdmin(caller), " has cancelled job ", Quoted(request->job()), ", with ",
                         CountOf(streams, "stream")));
    response->set_streams(streams);
    return absl::OkStatus();
  });
}

grpc::Status AdminService::Reload(grpc::ServerContext* context, const v1::ReloadRequest*, v1::ReloadResponse*) {
  return gate_.Serve(*context, Gate::Need::kAdmin, [&](const Caller& caller) {
    LogInfo(absl::StrCat(NameOfAdmin(caller), " asks for a reload"));
    const std::shared_future<absl::Status> outcome = reload_();
    while (outcome.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      if (context->IsCancelled()) return absl::CancelledError();
    }
    return outcome.get();
  });
}

}  // namespace shardfeed::server
