#include "server/batch/labels.h"

#include <algorithm>

#include "common/status.h"
#include "common/text.h"
#include "server/format/numbers.h"

namespace shardfeed::server {

FieldValues AssistantValues(const FieldValues& tokens) {
  FieldValues mask{tokens.samples, tokens.rank, tokens.shapes};
  uint64_t count = 0;
  for (size_t i = 0; i < tokens.samples; ++i) count += SaturatingProduct(tokens.ShapeOf(i));
  mask.numbers = Buffer(count);
  auto* const out = reinterpret_cast<uint8_t*>(mask.numbers.data());
  tokens.is_learnt.empty() ? std::fill_n(out, count, 1) : std::copy_n(tokens.is_learnt.data(), count, out);
  return mask;
}

absl::StatusOr<FieldValues> LabelValues(const ViewField& field, const FieldValues& tokens, size_t valid,
                                        const PackedRows* packed) {
  FieldValues labels{tokens.samples, tokens.rank, tokens.shapes};
  if (packed != nullptr) labels.shapes = SegmentLengths(*packed);
  uint64_t size = 0;
  for (size_t i = 0; i < labels.samples; ++i) size += SaturatingProduct(labels.ShapeOf(i));
  labels.numbers = Buffer(size * sizeof(int64_t));

  auto* out = reinterpret_cast<int64_t*>(labels.numbers.data());
  uint64_t read = 0;
  for (size_t i = 0; i < labels.samples; read += SaturatingProduct(tokens.ShapeOf(i++))) {
    const std::span<int64_t> row(out, SaturatingProduct(labels.ShapeOf(i)));
    out += row.size();
    const uint64_t count = std::min(row.size(), SaturatingProduct(tokens.ShapeOf(i)));
    const absl::Status cast = CastNumbers(field.dtype, tokens.numbers.data() + read * DTypeSize(field.dtype), count,
                                          DType::kInt64, reinterpret_cast<std::byte*>(row.data()));
    if (!cast.ok()) {
      return absl::OutOfRangeError(
          absl::StrCat("field ", Quoted(field.name), ": ", cast.message(), "; remove --labels"));
    }
    std::ranges::fill(row.subspan(count),
                      packed == nullptr ? kIgnoredLabel : packed->end_token.value_or(kIgnoredLabel));
    for (uint64_t j = 0; j < count && !tokens.is_learnt.empty(); ++j) {
      if (tokens.is_learnt[read + j] == 0) row[j] = kIgnoredLabel;
    }
    if (field.labels->finds_padding) std::ranges::replace(row, field.labels->padding_idx, kIgnoredLabel);
    // Nothing of its own sample comes before the first token, which follows any stored padding.
    const auto first = field.labels->finds_padding
                           ? std::ranges::find_if(row, [](int64_t id) { return id != kIgnoredLabel; })
                           : row.begin();
    if (first != row.end()) *first = kIgnoredLabel;
    if (i >= valid) std::ranges::fill(row, kIgnoredLabel);
  }
  return labels;
}

}  // namespace shardfeed::server
