#ifndef SHARDFEED_SERVER_RPC_SLOT_LENDER_H_
#define SHARDFEED_SERVER_RPC_SLOT_LENDER_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>

#include "common/shared_slots.h"

namespace shardfeed::server {

// One client's connection to the shared-memory socket, and the slots that it has on loan. Thread-safe.
//
// A slot stays lent until the client gives it back, even if the connection breaks: the client may have passed the
// memory on to a process that still reads it. So keep this until the stream's producer has stopped.
class SlotLender {
 public:
  explicit SlotLender(Descriptor socket) : socket_(std::move(socket)) {}

  int socket() const { return socket_.get(); }

  // False once the client has hung up, or given back what it did not have.
  bool IsOpen() const { return is_open_; }

  // Sends the memory's descriptor.
  bool Share(const SharedSlots& slots);

  // `lease` holds the slot.
  void Lend(uint64_t slot, std::shared_ptr<const std::byte> lease);

  // Frees what the client has given back, without blocking. Returns IsOpen().
  bool TakeReturns();

 private:
  const Descriptor socket_;
  std::atomic<bool> is_open_ = true;
  std::mutex mutex_;
  std::array<std::shared_ptr<const std::byte>, SharedSlots::kMostSlots> lent_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_RPC_SLOT_LENDER_H_
