// The memory through which batches pass between processes on one host. docs/protocol.md has the steps.
#ifndef SHARDFEED_COMMON_SHARED_SLOTS_H_
#define SHARDFEED_COMMON_SHARED_SLOTS_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "common/handle.h"

namespace shardfeed {

// What the daemon sends on its shared-memory socket. A client sends single bytes: the slots that it gives back.
enum class SlotMessage : uint8_t {
  kTicket = 1,  // For StreamRequest.shared_memory_ticket.
  kSlots = 2,   // No body, and the descriptor.
};

// A mapped memfd of equal slots. It is sealed, so that no process can shrink it under another. It has no name, and
// /dev/shm's size does not limit it. A page takes memory only once it has been touched.
class SharedSlots {
 public:
  static constexpr uint64_t kMostSlots = 256;

  // `slot_bytes` is rounded up, so that each slot is aligned as a Buffer is.
  static absl::StatusOr<std::shared_ptr<const SharedSlots>> Create(uint64_t count, uint64_t slot_bytes);

  // Maps another process's, after checking its seals and its size.
  static absl::StatusOr<std::shared_ptr<const SharedSlots>> Map(Descriptor memory, uint64_t count, uint64_t slot_bytes);

  SharedSlots(const SharedSlots&) = delete;
  ~SharedSlots();

  int descriptor() const { return memory_.get(); }
  uint64_t count() const { return count_; }
  uint64_t slot_bytes() const { return slot_bytes_; }
  std::byte* slot(uint64_t number) const { return start_ + number * slot_bytes_; }

 private:
  SharedSlots(Descriptor memory, std::byte* start, uint64_t count, uint64_t slot_bytes);

  const Descriptor memory_;
  std::byte* const start_;
  const uint64_t count_;
  const uint64_t slot_bytes_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_SHARED_SLOTS_H_
