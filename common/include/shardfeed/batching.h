// Batching by the samples' lengths. docs/batching.md has the details.
#ifndef SHARDFEED_COMMON_INCLUDE_SHARDFEED_BATCHING_H_
#define SHARDFEED_COMMON_INCLUDE_SHARDFEED_BATCHING_H_

#include <cstdint>
#include <optional>

namespace shardfeed {

// What becomes of a sample that alone exceeds the token budget or the packed row.
enum class Overlong : uint8_t {
  kError,
  kSkip,
  kTruncate,
  kSplit,  // Only when packing.
};

// A sample's lengths are those of the view's ragged fields, along their first ragged dimension.
struct Batching {
  // Leave out samples of which any length is outside these.
  std::optional<uint64_t> min_length;
  std::optional<uint64_t> max_length;

  // In place of a batch size: each ragged field of a batch has at most this many tokens, with its padding.
  std::optional<uint64_t> max_tokens;
  std::optional<uint64_t> max_batch_size;
  std::optional<uint64_t> batch_multiple;

  // Or pack samples into rows of this length. The batch size then counts rows.
  std::optional<uint64_t> pack;
  std::optional<int64_t> end_token;  // Follows each sample in the first ragged field.

  std::optional<uint64_t> span_samples;  // How many are sorted or packed together; 16,384.
  Overlong overlong = Overlong::kError;

  // Whether the number of steps depends on the lengths.
  bool is_by_spans() const { return max_tokens || pack; }
};

// In place of a number of batches or steps that is not known.
inline constexpr uint64_t kUncounted = UINT64_MAX;

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_INCLUDE_SHARDFEED_BATCHING_H_
