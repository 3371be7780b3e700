#ifndef SHARDFEED_COMMON_BUFFER_H_
#define SHARDFEED_COMMON_BUFFER_H_

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

namespace shardfeed {

// Uninitialised bytes on the heap, aligned for any vector load. Move-only.
class Buffer {
 public:
  static constexpr size_t kAlignment = 64;

  Buffer() = default;
  // Not aligned_alloc: the slivers that it leaves before each buffer keep freed memory from being reused.
  explicit Buffer(size_t size) : storage_(new std::byte[size + kAlignment - 1]), size_(size) {}
  Buffer(Buffer&& other) noexcept : storage_(std::move(other.storage_)), size_(std::exchange(other.size_, 0)) {}
  Buffer& operator=(Buffer&& other) noexcept {
    storage_ = std::move(other.storage_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }

  std::byte* data() const { return storage_.get() + (-reinterpret_cast<size_t>(storage_.get()) & (kAlignment - 1)); }
  size_t size() const { return size_; }
  std::span<std::byte> span() const { return {data(), size_}; }

  // At least `size` bytes, of which the first `size` are returned. Growing loses the contents.
  std::span<std::byte> Ensure(size_t size) {
    if (size > size_) {
      *this = Buffer();
      *this = Buffer(size);
    }
    return span().first(size);
  }

 private:
  std::unique_ptr<std::byte[]> storage_;
  size_t size_ = 0;
};

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_BUFFER_H_
