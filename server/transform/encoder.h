#ifndef SHARDFEED_SERVER_TRANSFORM_ENCODER_H_
#define SHARDFEED_SERVER_TRANSFORM_ENCODER_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "shardfeed/view.h"

namespace shardfeed::server {

// A row of ids for each of some texts. An id that is not to be learnt is stored as its complement, and so is negative.
struct IdRows {
  std::span<const int32_t> Row(size_t row) const {
    return std::span(ids).subspan(starts[row], starts[row + 1] - starts[row]);
  }

  std::vector<int32_t> ids;
  std::vector<uint64_t> starts = {0};
  std::map<size_t, std::string>
      faults;  // By row, the cause and the way out for a text that is refused. Its row is empty.
};

// A pure function from a sample's text to a row of ids, bound to a request. It runs before any Transform. Thread-safe.
class Encoder {
 public:
  virtual ~Encoder() = default;

  // Blocks, and takes one core. An error says nothing of the texts.
  virtual absl::StatusOr<IdRows> Encode(std::span<const absl::string_view> texts) const = 0;

  // Of what decides the ids, apart from the library. States hold it.
  virtual uint64_t hash() const = 0;

  // With its version. Replicas must have the same.
  virtual const std::string& library() const = 0;

  // For the client; empty if there is nothing to say.
  virtual std::string warning() const { return ""; }
};

// A [tokenizer.NAME] table. docs/tokens.md explains each key.
struct TokenizerConfig {
  std::string name;
  std::string from;
  std::filesystem::path folder;              // What a relative path starts from.
  std::optional<std::string> chat_template;  // An absolute path.
};

// Those that the daemon's owner has declared. Thread-safe.
class Encoders {
 public:
  virtual ~Encoders() = default;

  // Loads those that are new or have changed. After an error, which names the tokenizer, all are as they were.
  virtual absl::Status Apply(const std::vector<TokenizerConfig>& configs) = 0;

  // Call it every few seconds. It frees what has long been idle.
  virtual void Trim() const = 0;

  // For a request that AsksForIds. No more than `most` ids of a row will be kept. Errors do not name the field.
  virtual absl::StatusOr<std::shared_ptr<const Encoder>> Bind(const FieldView& request,
                                                              std::optional<uint64_t> most) const = 0;

  // Since the daemon started.
  virtual uint64_t texts_encoded() const = 0;
};

inline bool AsksForIds(const FieldView& request) { return request.tokenize || request.chat; }

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_TRANSFORM_ENCODER_H_
