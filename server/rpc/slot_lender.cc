#include "server/rpc/slot_lender.h"

#include <sys/socket.h>

#include <cerrno>

#include "common/message_socket.h"

namespace shardfeed::server {

bool SlotLender::Share(const SharedSlots& slots) {
  return SendMessage(socket(), SlotMessage::kSlots, "", slots.descriptor());
}

void SlotLender::Lend(uint64_t slot, std::shared_ptr<const std::byte> lease) {
  std::lock_guard lock(mutex_);
  lent_[slot] = std::move(lease);
}

bool SlotLender::TakeReturns() {
  std::array<uint8_t, SharedSlots::kMostSlots> slots;
  const ssize_t count = recv(socket(), slots.data(), slots.size(), MSG_DONTWAIT);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) is_open_ = false;
  std::lock_guard lock(mutex_);
  for (ssize_t i = 0; i < count && is_open_; ++i) is_open_ = std::exchange(lent_[slots[i]], nullptr) != nullptr;
  return is_open_;
}

}  // namespace shardfeed::server
