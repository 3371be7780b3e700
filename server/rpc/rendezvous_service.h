#ifndef SHARDFEED_SERVER_RPC_RENDEZVOUS_SERVICE_H_
#define SHARDFEED_SERVER_RPC_RENDEZVOUS_SERVICE_H_

#include <grpcpp/grpcpp.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "server/rpc/gate.h"
#include "server/stream/job/shares.h"
#include "shardfeed/v1/rendezvous.grpc.pb.h"

namespace shardfeed::server {

// Holds each rank's call until its group is whole.
class RendezvousService final : public v1::Rendezvous::Service {
 public:
  RendezvousService(Gate& gate, const Shares& shares) : gate_(gate), shares_(shares) {}

  grpc::Status Join(grpc::ServerContext* context, const v1::JoinRequest* request, v1::JoinResponse* response) override;

 private:
  using Key = Shares::JobName;
  using Clock = std::chrono::steady_clock;

  struct Forming {
    std::map<uint32_t, std::shared_ptr<const v1::JoinRequest>> members;
    std::map<uint32_t, const grpc::ServerContext*> calls;  // Of the members, until the end is set.
    std::map<uint32_t, std::optional<Clock::time_point>> launched;
    Clock::time_point last_launch = Clock::time_point::min();
    std::optional<absl::Status> end;  // Once it is set, the members stay as they are.
    std::condition_variable ended;

    bool IsOutdated(std::optional<Clock::time_point> launch) const;
  };

  absl::Status Answer(grpc::ServerContext& context, const Key& key, const v1::JoinRequest& request,
                      v1::JoinResponse& response);
  absl::StatusOr<std::shared_ptr<Forming>> Enter(const Key& key, const grpc::ServerContext& call,
                                                 const std::shared_ptr<const v1::JoinRequest>& member,
                                                 std::optional<Clock::time_point> launched);
  void End(const Key& key, Forming& group, absl::Status status);

  Gate& gate_;
  const Shares& shares_;
  std::atomic<uint64_t> joining_ = 0;
  std::mutex mutex_;
  std::map<Key, std::shared_ptr<Forming>> groups_;  // Each has a member.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_RENDEZVOUS_SERVICE_H_
