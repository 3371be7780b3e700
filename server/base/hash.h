#ifndef SHARDFEED_SERVER_BASE_HASH_H_
#define SHARDFEED_SERVER_BASE_HASH_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/strings/string_view.h"

namespace shardfeed::server {

// A running 64-bit hash that is the same on every machine and in every release: resume states store it.
class StableHash {
 public:
  StableHash& AddBytes(std::span<const std::byte> bytes);
  StableHash& AddText(absl::string_view text) { return AddBytes(std::as_bytes(std::span(text.data(), text.size()))); }
  StableHash& AddNumbers(std::span<const uint64_t> numbers) { return AddBytes(std::as_bytes(numbers)); }
  StableHash& AddNumber(uint64_t number) { return AddNumbers({&number, 1}); }

  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_HASH_H_
