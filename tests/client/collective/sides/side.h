// What differs between back ends, for the conformance suite and the benchmark. Each program links one side.
#ifndef SHARDFEED_TESTS_CLIENT_COLLECTIVE_SIDES_SIDE_H_
#define SHARDFEED_TESTS_CLIENT_COLLECTIVE_SIDES_SIDE_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "shardfeed/group.h"

namespace shardfeed::side {

// Why this machine can't run it, if it can't.
absl::Status CheckAvailable();

// The calling thread's memory and stream are then this group's.
absl::StatusOr<Group> Join(const GroupOptions& options);
DeviceStream Stream();

std::shared_ptr<std::byte> Allocate(size_t size);

// In either direction, after what is queued on the stream.
void Copy(const void* from, void* to, size_t size);

// Values in the side's memory.
template <typename T>
class Values {
 public:
  explicit Values(const std::vector<T>& values) : count_(values.size()), bytes_(Allocate(count_ * sizeof(T))) {
    Copy(values.data(), bytes_.get(), count_ * sizeof(T));
  }

  T* data() const { return reinterpret_cast<T*>(bytes_.get()); }
  Array array() const { return {data(), count_}; }

  std::vector<T> Read() const {
    std::vector<T> values(count_);
    Copy(bytes_.get(), values.data(), count_ * sizeof(T));
    return values;
  }

 private:
  size_t count_;
  std::shared_ptr<std::byte> bytes_;
};

}  // namespace shardfeed::side

#endif  // SHARDFEED_TESTS_CLIENT_COLLECTIVE_SIDES_SIDE_H_
