#include "server/batch/batch_bounds.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/buffer.h"
#include "server/base/machine.h"
#include "server/batch/batch_plan.h"

namespace shardfeed::server {
namespace {

BatchBounds BoundBy(SampleBytes ViewField::*which, const ResolvedView& view, uint64_t samples,
                    std::optional<uint64_t> tokens, uint64_t most_cut) {
  constexpr uint64_t kMostTensorsAField = 4;
  constexpr uint64_t kBesideTokens = 32;  // A sample's length, offset or bounds.
  BatchBounds bounds{samples, (view.fields().size() + 2) * kMostTensorsAField * Buffer::kAlignment};
  const auto add = [](uint64_t& sum, uint64_t count, uint64_t each) {
    sum = SaturatingAdd(sum, SaturatingMultiply(count, each));
  };
  add(bounds.bytes, samples, view.layout_bytes());
  add(bounds.working_bytes, samples, BatchPlan::BytesPerSample(view));
  for (const ViewField& field : view.fields()) {
    const SampleBytes& sample = field.*which;
    const std::vector<size_t> ragged = field.RaggedDimensions();
    // In a mixture it may have to be read apart, and is then joined.
    const uint64_t working = SaturatingAdd(sample.working, view.is_mixed() ? SaturatingMultiply(2, sample.batch) : 0);
    if (!tokens || ragged.empty()) {
      add(bounds.bytes, samples, sample.batch);
      add(bounds.working_bytes, samples, working);
      continue;
    }
    const uint64_t longest = std::max<uint64_t>(1, sample.length);
    const uint64_t padded = field.PaddedSize(longest);
    const uint64_t most = view.is_packed() ? *tokens : std::min(*tokens, SaturatingMultiply(samples, padded));
    add(bounds.bytes, most,
        std::max<uint64_t>(DivideRoundingUp(sample.batch, std::max<uint64_t>(1, padded)), DTypeSize(field.dtype)));
    add(bounds.bytes, samples, kBesideTokens);
    add(bounds.working_bytes, most, DivideRoundingUp(working, longest));
    // Variable rows that are cut pass through the cache, which always has room for one.
    if (!field.has_rows && field.encoder == nullptr) {
      add(bounds.working_bytes, field.is_one_variable_row() ? std::min<uint64_t>(1, most_cut) : most_cut, working);
    }
  }
  if (view.is_packed()) {
    for (uint64_t* sum : {&bounds.bytes, &bounds.working_bytes}) add(*sum, tokens.value_or(0), 2 * sizeof(int64_t));
  }
  return bounds;
}

}  // namespace

void BatchBounds::Widen(const BatchBounds& other) {
  samples = std::max(samples, other.samples);
  bytes = std::max(bytes, other.bytes);
  working_bytes = std::max(working_bytes, other.working_bytes);
  is_usual |= other.is_usual;
}

BatchBounds BoundBatch(const ResolvedView& view, uint64_t samples, std::optional<uint64_t> tokens, uint64_t most_cut) {
  // A few samples vary more than many, and small batches cost little.
  constexpr uint64_t kLeastBytes = 1 << 20;
  const BatchBounds worst = BoundBy(&ViewField::worst, view, samples, tokens, most_cut);
  BatchBounds bounds = BoundBy(&ViewField::usual, view, samples, tokens, most_cut);
  bounds.bytes = std::min(worst.bytes, std::max(bounds.bytes, kLeastBytes));
  bounds.working_bytes = std::min(worst.working_bytes, std::max(bounds.working_bytes, kLeastBytes));
  constexpr uint64_t kUsualDecoding = 3 << 20;
  static const uint64_t cores = UsableCores();
  if (view.has_pictures()) {
    bounds.working_bytes = SaturatingAdd(bounds.working_bytes, std::min(samples, cores) * kUsualDecoding);
  }
  // Rows that are cut out of cached units are copied whole, a text may give any number of ids, and a picture may take
  // any room to decode. Neither bound allows for that.
  const auto is_cached = [](const ViewField& field) {
    return field.field->values_are_cached || field.encoder != nullptr || field.pictures != nullptr;
  };
  bounds.is_usual = bounds.bytes < worst.bytes || bounds.working_bytes < worst.working_bytes ||
                    std::any_of(view.fields().begin(), view.fields().end(), is_cached);
  return bounds;
}

}  // namespace shardfeed::server
