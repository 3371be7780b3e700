#ifndef SHARDFEED_CLIENT_TRANSPORT_SLOT_BORROWER_H_
#define SHARDFEED_CLIENT_TRANSPORT_SLOT_BORROWER_H_

#include <grpcpp/grpcpp.h>
#include <sys/types.h>

#include <memory>
#include <string>

#include "client/transport/channel.h"
#include "client/transport/raw_batch.h"

namespace shardfeed {

// One stream's connection to a daemon's shared-memory socket. One thread at a time; its payloads may go on any.
class SlotBorrower : public std::enable_shared_from_this<SlotBorrower> {
 public:
  // Null if the socket can't be reached, as from another host.
  static std::shared_ptr<SlotBorrower> Connect(const Channel& channel);

  // For the stream's request.
  const std::string& ticket() const { return ticket_; }

  // Maps the memory that the stream's start describes.
  absl::Status Map(const v1::StreamStart& start);

  // The bytes that a header points to.
  absl::StatusOr<Payload> Borrow(const v1::BatchHeader& header);

 private:
  void GiveBack(uint8_t slot) const;

  Descriptor socket_;
  std::string ticket_;
  std::shared_ptr<const SharedSlots> slots_;
  const pid_t process_ = getpid();
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_TRANSPORT_SLOT_BORROWER_H_
