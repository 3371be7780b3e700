#ifndef SHARDFEED_SERVER_FORMAT_VALUES_H_
#define SHARDFEED_SERVER_FORMAT_VALUES_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "absl/strings/string_view.h"
#include "common/buffer.h"

namespace shardfeed::server {

// The size of a view within an element. Orders count it, so states depend on it.
inline constexpr uint64_t kViewSize = 16;
static_assert(sizeof(absl::string_view) <= kViewSize);

inline absl::string_view ViewAt(const std::byte* place) {
  absl::string_view view;
  std::memcpy(static_cast<void*>(&view), place, sizeof(view));
  return view;
}

inline void PutView(absl::string_view view, std::byte* place) { std::memcpy(place, &view, sizeof(view)); }

// Keeps the bytes that views point to. Move-only.
class Arena {
 public:
  char* Allocate(size_t size);
  absl::string_view Copy(absl::string_view bytes);

  // Keeps `bytes` of memory that something else has allocated.
  void Hold(std::shared_ptr<const void> owner, uint64_t bytes);

  void Take(Arena other);

  uint64_t bytes() const { return bytes_; }

 private:
  std::vector<std::shared_ptr<const void>> owners_;
  std::span<char> room_;
  uint64_t bytes_ = 0;
};

// Rows that have been read.
struct Values {
  Buffer elements;  // In C order. Whoever asks for the rows provides it.
  Arena arena;
  std::vector<bool> missing;  // By row, or empty if each has a value. A missing row's elements are zeros.
  uint64_t units_decoded = 0;

  uint64_t bytes() const { return elements.size() + arena.bytes() + missing.size() / 8; }
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_VALUES_H_
