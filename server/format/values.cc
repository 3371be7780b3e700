#include "server/format/values.h"

#include <algorithm>
#include <iterator>

namespace shardfeed::server {

char* Arena::Allocate(size_t size) {
  constexpr size_t kLeastBlock = 1 << 10;
  constexpr size_t kLargestBlock = 64 << 10;
  if (size <= room_.size()) return std::exchange(room_, room_.subspan(size)).data();
  const size_t usual = std::clamp<size_t>(bytes_, kLeastBlock, kLargestBlock);
  const bool is_alone = size > usual / 4;  // Then the room that is left stays in use.
  const size_t block = is_alone ? size : usual;
  char* const start = new char[block];
  Hold(std::shared_ptr<char>(start, [](const char* held) { delete[] held; }), block);
  if (!is_alone) room_ = std::span(start, block).subspan(size);
  return start;
}

absl::string_view Arena::Copy(absl::string_view bytes) {
  if (bytes.empty()) return {};
  return {static_cast<const char*>(std::memcpy(Allocate(bytes.size()), bytes.data(), bytes.size())), bytes.size()};
}

void Arena::Hold(std::shared_ptr<const void> owner, uint64_t bytes) {
  owners_.push_back(std::move(owner));
  bytes_ += bytes;
}

void Arena::Take(Arena other) {
  std::move(other.owners_.begin(), other.owners_.end(), std::back_inserter(owners_));
  bytes_ += other.bytes_;
}

}  // namespace shardfeed::server
