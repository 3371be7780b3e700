#include <cstring>

#include "tests/client/collective/sides/side.h"

namespace shardfeed::side {

absl::Status CheckAvailable() { return absl::OkStatus(); }
absl::StatusOr<Group> Join(const GroupOptions& options) { return Group::Join(options); }
DeviceStream Stream() { return nullptr; }

std::shared_ptr<std::byte> Allocate(size_t size) { return {new std::byte[size], std::default_delete<std::byte[]>()}; }

void Copy(const void* from, void* to, size_t size) {
  if (size > 0) std::memcpy(to, from, size);
}

}  // namespace shardfeed::side
