// What passes between the daemon and a tokenizer's helper. helper.py describes it.
#ifndef SHARDFEED_SERVER_TRANSFORM_TOKENS_HELPER_MESSAGES_H_
#define SHARDFEED_SERVER_TRANSFORM_TOKENS_HELPER_MESSAGES_H_

#include <cstdint>
#include <cstring>
#include <string>

#include "absl/strings/string_view.h"

namespace shardfeed::server {

enum class TokenRequest : uint8_t { kText = 1, kTextWithSpecialTokens = 2, kMessages = 3 };
enum class TokenAnswer : uint8_t { kDone, kFailed };

inline constexpr uint64_t kLargestHelperMessage = uint64_t{16} << 30;

inline void AppendWord(uint64_t word, std::string& out) {
  out.append(reinterpret_cast<const char*>(&word), sizeof(word));
}

inline int64_t WordAt(absl::string_view bytes, size_t place) {
  int64_t word = 0;
  std::memcpy(&word, bytes.data() + place * sizeof(word), sizeof(word));
  return word;
}

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_TRANSFORM_TOKENS_HELPER_MESSAGES_H_
