#include "common/shared_slots.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "common/arithmetic.h"
#include "common/buffer.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

absl::Status Lacking(uint64_t bytes) {
  const int error = errno;
  return ResourceExhausted(FormatSize(bytes), " of shared memory can't be had: ", ErrnoText(error),
                           "; raise the limits on open files, file size and address space (ulimit -n, -f and -v)");
}

}  // namespace

absl::StatusOr<std::shared_ptr<const SharedSlots>> SharedSlots::Create(uint64_t count, uint64_t slot_bytes) {
  slot_bytes = RoundUp(std::max<uint64_t>(slot_bytes, 1), Buffer::kAlignment);
  const uint64_t size = SaturatingMultiply(count, slot_bytes);
  Descriptor memory(memfd_create("shardfeed", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory.valid() || ftruncate(memory.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return Lacking(size);
  }
  return Map(std::move(memory), count, slot_bytes);
}

absl::StatusOr<std::shared_ptr<const SharedSlots>> SharedSlots::Map(Descriptor memory, uint64_t count,
                                                                    uint64_t slot_bytes) {
  const uint64_t size = SaturatingMultiply(count, slot_bytes);
  const int seals = fcntl(memory.get(), F_GET_SEALS);
  struct stat info {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(memory.get(), &info) != 0 ||
      static_cast<uint64_t>(info.st_size) < size || count > kMostSlots || slot_bytes % Buffer::kAlignment != 0) {
    return FailedPrecondition("the shared memory is not sealed, or not of its stated size; use --transport grpc");
  }
  void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (start == MAP_FAILED) return Lacking(size);
  return std::shared_ptr<const SharedSlots>(
      new SharedSlots(std::move(memory), static_cast<std::byte*>(start), count, slot_bytes));
}

SharedSlots::SharedSlots(Descriptor memory, std::byte* start, uint64_t count, uint64_t slot_bytes)
    : memory_(std::move(memory)), start_(start), count_(count), slot_bytes_(slot_bytes) {}

SharedSlots::~SharedSlots() { munmap(start_, count_ * slot_bytes_); }

}  // namespace shardfeed
