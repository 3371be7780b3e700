// Groups and batches in a GPU's memory. No call changes the calling thread's current device.
#ifndef SHARDFEED_CUDA_H_
#define SHARDFEED_CUDA_H_

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "shardfeed/client.h"
#include "shardfeed/group.h"

namespace shardfeed {

// A group in device memory, through NCCL. A process that drives several devices has one for each, on a thread each.
class DeviceGroup : public Group {
 public:
  // Blocks until all ranks have joined. The device is by default the local rank's, or the only one that is visible.
  static absl::StatusOr<DeviceGroup> Join(const GroupOptions& options = {}, std::optional<int> device = std::nullopt);

  int device() const { return device_; }

 private:
  DeviceGroup(Group group, int device) : Group(std::move(group)), device_(device) {}

  int device_;
};

// A batch, and copies of its numeric fields on a device.
struct DeviceBatch {
  Batch host;
  std::vector<const void*> fields;  // As host.fields are ordered. Null for text, blobs and what is empty.

  // The copy of a field, or an error if its elements are not of type T.
  template <typename T>
  absl::StatusOr<const T*> values(absl::string_view name) const {
    const absl::StatusOr<size_t> place = Find(name);
    if (!place.ok()) return place.status();
    if (const auto typed = host.fields[*place].tensor.values<T>(); !typed.ok()) return typed.status();
    return static_cast<const T*>(fields[*place]);
  }

 private:
  absl::StatusOr<size_t> Find(absl::string_view name) const;
};

// Copies a stream's next batch to a device, through pinned memory and on a CUDA stream of its own, while the present
// one is in use. Move-only. One thread at a time.
class DevicePrefetcher {
 public:
  // `consumer` is the stream that will use the batches, and must outlive it.
  static absl::StatusOr<DevicePrefetcher> Create(Stream stream, int device, DeviceStream consumer = nullptr);

  DevicePrefetcher(DevicePrefetcher&& other) noexcept;
  DevicePrefetcher& operator=(DevicePrefetcher&& other) noexcept;

  // Waits for what is queued on `consumer`.
  ~DevicePrefetcher();

  // As Stream::Next. The copies may be used by work that is queued on `consumer` before Next is called again.
  // It is refused while `consumer` is capturing a graph. The copying itself disturbs no capture.
  absl::StatusOr<std::optional<DeviceBatch>> Next();

 private:
  class Slots;
  explicit DevicePrefetcher(std::unique_ptr<Slots> slots);

  std::unique_ptr<Slots> slots_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_CUDA_H_
