#include "server/batch/value_edits.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "common/arithmetic.h"
#include "server/format/numbers.h"

namespace shardfeed::server {

FieldValues CutValues(const ViewField& field, FieldValues values, std::span<const Run> cuts) {
  const size_t width = DTypeSize(field.dtype);
  std::vector<Run> kept;  // Of the values.
  uint64_t count = 0;
  uint64_t start = 0;
  for (size_t i = 0; i < values.samples; ++i) {
    uint64_t& length = values.shapes[i * values.rank];
    const uint64_t inner = SaturatingProduct(values.ShapeOf(i).subspan(1));
    const uint64_t first = std::min(cuts[i].first, length);
    const uint64_t end = std::min(cuts[i].end(), length);
    count += kept.emplace_back(Run{start + first * inner, (end - first) * inner}).count;
    start += std::exchange(length, end - first) * inner;
  }
  if (count == start) return values;
  Buffer numbers(count * width);
  std::vector<absl::string_view> blobs;
  std::byte* out = numbers.data();
  for (const Run run : kept) {
    if (IsBlob(field.dtype)) {
      std::copy_n(values.blobs.data() + run.first, run.count, std::back_inserter(blobs));
    } else {
      out = std::copy_n(values.numbers.data() + run.first * width, run.count * width, out);
    }
  }
  IsBlob(field.dtype) ? void(values.blobs = std::move(blobs)) : void(values.numbers = std::move(numbers));
  return values;
}

FieldValues BlankValues(const ViewField& field, size_t samples) {
  std::vector<uint64_t> shape;
  for (size_t d = 0; d < field.padded_rank(); ++d) {
    shape.push_back(field.shape[d].ragged ? std::min<uint64_t>(1, field.shape[d].most) : field.shape[d].most);
  }
  const uint64_t count = SaturatingProduct(shape, samples);
  FieldValues values{.samples = samples, .numbers = Buffer(count * DTypeSize(field.dtype))};
  std::fill_n(values.numbers.data(), values.numbers.size(), std::byte{0});
  if (IsBlob(field.dtype)) values.blobs.resize(count);
  if (field.has_many_variable_rows()) {
    values.row_lengths.assign(SaturatingProduct(std::span(shape).first(shape.size() - 1), samples), shape.back());
    shape.pop_back();
  }
  values.rank = shape.size();
  for (size_t i = 0; i < samples; ++i) values.shapes.insert(values.shapes.end(), shape.begin(), shape.end());
  return values;
}

FieldValues JoinValues(const ViewField& field, std::vector<FieldValues> parts, std::span<const uint32_t> part_of) {
  struct Next {
    size_t sample = 0;
    size_t value = 0;
    size_t byte = 0;
  };
  FieldValues joined{.samples = part_of.size(), .rank = parts[0].rank};
  uint64_t bytes = 0;
  for (const FieldValues& part : parts) bytes += IsBlob(field.dtype) ? 0 : part.numbers.size();
  joined.numbers = Buffer(bytes);
  std::byte* out = joined.numbers.data();
  std::vector<Next> nexts(parts.size());
  for (const uint32_t number : part_of) {
    const FieldValues& part = parts[number];
    Next& next = nexts[number];
    const std::span<const uint64_t> shape = part.ShapeOf(next.sample++);
    joined.shapes.insert(joined.shapes.end(), shape.begin(), shape.end());
    uint64_t count = SaturatingProduct(shape);
    const size_t first = std::exchange(next.value, next.value + count);
    if (IsBlob(field.dtype)) {
      std::copy_n(part.blobs.data() + first, count, std::back_inserter(joined.blobs));
      continue;
    }
    if (field.has_many_variable_rows()) {
      const std::span<const uint64_t> rows = std::span(part.row_lengths).subspan(first, count);
      joined.row_lengths.insert(joined.row_lengths.end(), rows.begin(), rows.end());
      count = std::reduce(rows.begin(), rows.end());
    }
    if (field.assistant_mask != nullptr) {
      joined.is_learnt.resize(joined.is_learnt.size() + count, 1);
      if (!part.is_learnt.empty()) {
        std::copy_n(part.is_learnt.data() + first, count, joined.is_learnt.data() + joined.is_learnt.size() - count);
      }
    }
    const uint64_t size = count * DTypeSize(field.dtype);
    out = std::copy_n(part.numbers.data() + std::exchange(next.byte, next.byte + size), size, out);
  }
  if (IsBlob(field.dtype)) joined.parts = std::move(parts);
  return joined;
}

}  // namespace shardfeed::server
