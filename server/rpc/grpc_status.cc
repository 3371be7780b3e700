#include "server/rpc/grpc_status.h"

#include "common/text.h"
#include "proto/convert.h"
#include "server/base/log.h"

namespace shardfeed::server {

grpc::Status ToGrpc(grpc::ServerContext& context, const absl::Status& status) {
  constexpr size_t kLongestMessage = 2000;  // It travels escaped, in metadata of at most 8 KiB.
  if (status.ok()) return grpc::Status::OK;
  if (!absl::IsCancelled(status)) {
    context.AddTrailingMetadata(kRefusedKey, "1");
    LogWarning(absl::StrCat("refused ", context.peer(), ": ", status.message()));
  }
  absl::string_view message = status.message();
  if (message.size() <= kLongestMessage) return {static_cast<grpc::StatusCode>(status.code()), Printable(message)};
  return {static_cast<grpc::StatusCode>(status.code()),
          Printable(absl::StrCat(message.substr(0, kLongestMessage / 2), " ... ",
                                 message.substr(message.size() - kLongestMessage / 2)))};
}

}  // namespace shardfeed::server
