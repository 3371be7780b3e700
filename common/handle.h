#ifndef SHARDFEED_COMMON_HANDLE_H_
#define SHARDFEED_COMMON_HANDLE_H_

#include <unistd.h>

#include <utility>

namespace shardfeed {

// Owns a C library's integer handle, of which a negative one is no handle. Move-only.
template <typename Id, auto Close>
class Handle {
 public:
  Handle() = default;
  explicit Handle(Id id) : id_(id) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle() {
    if (valid()) Close(id_);
  }

  bool valid() const { return id_ >= 0; }
  Id get() const { return id_; }

 private:
  Id id_ = -1;
};

using Descriptor = Handle<int, ::close>;

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_HANDLE_H_
