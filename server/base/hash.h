#ifndef SHARDFEED_SERVER_BASE_HASH_H_
#define SHARDFEED_SERVER_BASE_HASH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/strings/string_view.h"

struct XXH64_state_s;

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

// As stable, and the same however its bytes are cut into parts.
class StreamHash {
 public:
  StreamHash();

  void Add(absl::string_view bytes);
  uint64_t value() const;

 private:
  std::unique_ptr<XXH64_state_s, void (*)(XXH64_state_s*)> state_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_HASH_H_
