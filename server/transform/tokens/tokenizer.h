#ifndef SHARDFEED_SERVER_TRANSFORM_TOKENS_TOKENIZER_H_
#define SHARDFEED_SERVER_TRANSFORM_TOKENS_TOKENIZER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "server/transform/encoder.h"
#include "server/transform/tokens/helper_messages.h"
#include "server/transform/tokens/tokenizer_files.h"

namespace shardfeed::server {

// One model's tokenizer, through some library. Errors do not name it. Thread-safe.
class Tokenizer {
 public:
  using Input = TokenRequest;

  // What is known of it once it has been loaded.
  struct Facts {
    std::string library;
    std::string warning;
    std::string chat_digest;   // Of its template and the special tokens that this can use,
    std::string chat_problem;  // or why it has none that can be used, and the way out.
  };

  virtual ~Tokenizer() = default;

  virtual const Facts& facts() const = 0;

  // With `most`, a text is cut so that its special tokens stay.
  virtual absl::StatusOr<IdRows> Encode(std::span<const absl::string_view> texts, Input input,
                                        std::optional<uint64_t> most) const = 0;

  // Call it every few seconds. It frees what has long been idle.
  virtual void Trim() const {}
};

// Where helpers come from.
struct HelperSetup {
  std::string python;
  std::filesystem::path script;
  std::filesystem::path sentencepiece;
  size_t most_helpers = 1;
};

absl::StatusOr<std::unique_ptr<const Tokenizer>> LoadInHelpers(TokenizerFiles files, HelperSetup setup);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_TRANSFORM_TOKENS_TOKENIZER_H_
