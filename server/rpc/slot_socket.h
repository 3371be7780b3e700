#ifndef SHARDFEED_SERVER_RPC_SLOT_SOCKET_H_
#define SHARDFEED_SERVER_RPC_SLOT_SOCKET_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <thread>

#include "common/address.h"
#include "server/rpc/slot_lender.h"

namespace shardfeed::server {

// The socket that passes shared memory to clients on this host, since gRPC passes no descriptors. A connection gets a
// ticket, and nothing more until a stream's request shows that ticket. Thread-safe.
class SlotSocket {
 public:
  static constexpr char kPathSuffix[] = ".shm";

  // Beside the daemon's Unix socket, so that whoever has that folder reaches both, or else under an abstract name. If
  // it can't listen it says so in the log, and batches travel by gRPC.
  explicit SlotSocket(const Address& daemon);
  ~SlotSocket();

  // At most one of these is not empty.
  const std::string& path() const { return path_; }
  const std::string& abstract_name() const { return abstract_name_; }

  // Null if no connection waits with that ticket.
  std::shared_ptr<SlotLender> Claim(const std::string& ticket);

 private:
  using Clock = std::chrono::steady_clock;

  struct Unclaimed {
    std::string ticket;
    Clock::time_point expires;
    std::shared_ptr<SlotLender> lender;
  };

  bool Listen(const std::string& name);
  std::string RandomName();
  void Run();
  void Accept();
  void Read(uint64_t connection);

  std::string path_;
  std::string abstract_name_;
  Descriptor listener_;
  Descriptor events_;
  Descriptor stop_;
  std::random_device random_;
  uint64_t next_connection_;
  std::mutex mutex_;
  std::deque<Unclaimed> unclaimed_;  // The oldest first.
  std::map<uint64_t, std::weak_ptr<SlotLender>> connections_;
  std::thread thread_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_SLOT_SOCKET_H_
