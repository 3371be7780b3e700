#include "server/batch/tensors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "common/arithmetic.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

using Sizes = std::span<const uint64_t>;

// The view has checked that the value fits.
std::array<std::byte, 16> AsStored(double value, DType dtype) {
  std::array<std::byte, 16> stored{};
  CastNumbers(DType::kFloat64, reinterpret_cast<const std::byte*>(&value), 1, dtype, stored.data()).IgnoreError();
  return stored;
}

// Copies one sample into a corner of its padded place, and returns the end of what it read.
const std::byte* CopyPadded(const std::byte* in, Sizes shape, Sizes padded, uint64_t width, bool left, std::byte* out) {
  if (shape.empty() || std::equal(shape.begin() + 1, shape.end(), padded.begin() + 1)) {
    const uint64_t size = SaturatingProduct(shape, width);
    std::copy_n(in, size, out + (left ? SaturatingProduct(padded, width) - size : 0));
    return in + size;
  }
  const uint64_t stride = SaturatingProduct(padded.subspan(1), width);
  if (left) out += (padded[0] - shape[0]) * stride;
  for (uint64_t i = 0; i < shape[0]; ++i) {
    in = CopyPadded(in, shape.subspan(1), padded.subspan(1), width, left, out + i * stride);
  }
  return in;
}

void CopyAllPadded(const FieldValues& values, const void* in, Sizes padded, uint64_t width, bool left, void* out) {
  const auto* from = static_cast<const std::byte*>(in);
  for (size_t i = 0; i < values.samples; ++i) {
    from = CopyPadded(from, values.ShapeOf(i), padded, width, left,
                      static_cast<std::byte*>(out) + i * SaturatingProduct(padded, width));
  }
}

template <typename T>
std::vector<T> Padded(const FieldValues& values, const std::vector<T>& items, Sizes padded, bool left) {
  std::vector<T> result(SaturatingProduct(padded, values.samples));
  CopyAllPadded(values, items.data(), padded, sizeof(T), left, result.data());
  return result;
}

std::vector<uint64_t> PaddedShape(const ViewField& field, const FieldValues& values) {
  std::vector<uint64_t> padded(values.rank);
  for (size_t d = 0; d < values.rank; ++d) {
    for (size_t i = 0; i < values.samples; ++i) padded[d] = std::max(padded[d], values.ShapeOf(i)[d]);
    padded[d] = field.shape[d].ragged ? field.PaddedSize(padded[d]) : field.shape[d].most;
  }
  return padded;
}

// Each sample's sizes along the dimensions that are ragged.
PendingTensor RaggedSizes(std::string name, const ViewField& field, const FieldValues& values,
                          std::vector<uint64_t>& sizes) {
  std::vector<size_t> ragged = field.RaggedDimensions();
  std::erase(ragged, values.rank);
  for (size_t i = 0; i < values.samples; ++i) {
    for (const size_t d : ragged) sizes.push_back(values.ShapeOf(i)[d]);
  }
  std::vector<uint64_t> shape = {values.samples};
  if (ragged.size() != 1) shape.push_back(ragged.size());
  return IntegerTensor(std::move(name), std::move(shape), sizes);
}

PendingTensor EndToEnd(const ViewField& field, std::vector<uint64_t> shape,
                       const std::shared_ptr<const FieldValues>& values) {
  if (IsBlob(field.dtype)) return BlobTensor(field.name, field.dtype, std::move(shape), values->blobs, values);
  return {field.name, field.dtype, std::move(shape), values->numbers.size(),
          [values](std::byte* out) { std::copy_n(values->numbers.data(), values->numbers.size(), out); }};
}

PendingTensor PaddedTensor(const ViewField& field, const std::vector<uint64_t>& padded,
                           const std::shared_ptr<const FieldValues>& values) {
  std::vector<uint64_t> shape = BatchShape(field, values->samples, padded);
  if (IsBlob(field.dtype)) {
    return BlobTensor(field.name, field.dtype, std::move(shape),
                      Padded(*values, values->blobs, padded, field.padding.left), values);
  }
  const uint64_t size = SaturatingProduct(shape, DTypeSize(field.dtype));
  return {field.name, field.dtype, std::move(shape), size, [&field, padded, values, size](std::byte* out) {
            if (size != values->numbers.size()) FillWith(field.padding.value, field.dtype, {out, size});
            CopyAllPadded(*values, values->numbers.data(), padded, DTypeSize(field.dtype), field.padding.left, out);
          }};
}

// The rows are padded among themselves, and then each to the longest.
void AddNestedTensors(const ViewField& field, const std::shared_ptr<const FieldValues>& values,
                      std::vector<PendingTensor>& tensors) {
  const std::vector<uint64_t> outer = PaddedShape(field, *values);
  std::vector<uint64_t> lengths = Padded(*values, values->row_lengths, outer, field.padding.left);
  const uint64_t longest = field.PaddedSize(lengths.empty() ? 0 : *std::max_element(lengths.begin(), lengths.end()));
  std::vector<uint64_t> shape = BatchShape(field, values->samples, outer);
  shape.push_back(longest);
  const uint64_t width = DTypeSize(field.dtype);
  const uint64_t size = SaturatingProduct(shape, width);
  tensors.push_back(
      {field.name, field.dtype, shape, size, [=, &field](std::byte* out) {
         FillWith(field.padding.value, field.dtype, {out, size});
         const std::byte* in = values->numbers.data();
         for (size_t i = 0; i < lengths.size(); ++i) {
           in = CopyPadded(in, {&lengths[i], 1}, {&longest, 1}, width, field.padding.left, out + i * longest * width);
         }
       }});
  shape.pop_back();
  tensors.push_back(IntegerTensor(field.name + kLengthsSuffix, std::move(shape), std::move(lengths)));
  std::vector<uint64_t> counts;
  if (field.RaggedDimensions().size() > 1) {
    tensors.push_back(RaggedSizes(field.name + kCountsSuffix, field, *values, counts));
  }
}

// Calls mark(place, position) for each token. `padded` is 0 where samples are flat.
template <typename Mark>
void ForEachToken(const ViewField& field, Sizes lengths, uint64_t padded, const std::byte* tokens, Mark mark) {
  const size_t width = DTypeSize(field.dtype);
  const std::array<std::byte, 16> padding =
      AsStored(static_cast<double>(field.padding_idx), field.finds_padding ? field.dtype : DType::kInt64);
  uint64_t read = 0;
  for (size_t i = 0; i < lengths.size(); ++i) {
    const uint64_t first = field.padding.flat ? read : i * padded + (field.padding.left ? padded - lengths[i] : 0);
    int64_t position = field.padding_idx;
    for (uint64_t j = 0; j < lengths[i]; ++j, ++read) {
      if (!field.finds_padding || std::memcmp(tokens + read * width, padding.data(), width) != 0) {
        mark(first + j, ++position);
      }
    }
  }
}

}  // namespace

void FillWith(std::optional<double> value, DType dtype, std::span<std::byte> out) {
  if (out.empty()) return;
  size_t filled = DTypeSize(dtype);
  std::memcpy(out.data(), AsStored(value.value_or(0), dtype).data(), filled);
  for (; filled < out.size(); filled *= 2) std::memcpy(&out[filled], out.data(), std::min(filled, out.size() - filled));
}

std::vector<uint64_t> BatchShape(const ViewField& field, uint64_t samples, Sizes sample) {
  std::vector<uint64_t> shape = {samples};
  for (size_t d = 0; d < sample.size(); ++d) {
    if (!field.dropped[d]) shape.push_back(sample[d]);
  }
  return shape;
}

void AddFieldTensors(const ViewField& field, FieldValues field_values, std::vector<PendingTensor>& tensors) {
  const auto values = std::make_shared<const FieldValues>(std::move(field_values));
  if (field.has_many_variable_rows()) return AddNestedTensors(field, values, tensors);
  const std::vector<uint64_t> padded = PaddedShape(field, *values);
  std::vector<uint64_t> shape = BatchShape(field, values->samples, padded);
  std::vector<uint64_t> lengths;
  PendingTensor sizes = RaggedSizes(field.name + kLengthsSuffix, field, *values, lengths);
  if (field.RaggedDimensions().empty()) {
    tensors.push_back(EndToEnd(field, shape, values));
    lengths.assign(values->samples, shape.back());
  } else if (field.padding.flat) {
    std::vector<uint64_t> offsets(values->samples + 1);
    std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
    shape.erase(shape.begin());
    shape[0] = offsets.back();
    tensors.push_back(EndToEnd(field, shape, values));
    tensors.push_back(IntegerTensor(field.name + kOffsetsSuffix, {values->samples + 1}, std::move(offsets)));
  } else {
    tensors.push_back(PaddedTensor(field, padded, values));
    tensors.push_back(std::move(sizes));
  }
  AddTokenTensors(
      field, lengths, std::move(shape), [values] { return values->numbers.data(); }, tensors);
}

void AddTokenTensors(const ViewField& field, const std::vector<uint64_t>& lengths, std::vector<uint64_t> shape,
                     const std::function<const std::byte*()>& tokens, std::vector<PendingTensor>& tensors) {
  if (!field.mask && !field.positions) return;
  shape.resize(field.padding.flat ? 1 : 2);
  const uint64_t count = SaturatingProduct(shape);
  const uint64_t padded = shape.back();
  if (field.mask) {
    tensors.push_back({field.name + kMaskSuffix, DType::kBool, shape, count, [=, &field](std::byte* out) {
                         std::fill_n(out, count, std::byte{0});
                         ForEachToken(field, lengths, padded, tokens(),
                                      [out](uint64_t place, int64_t) { out[place] = std::byte{1}; });
                       }});
  }
  if (field.positions) {
    tensors.push_back(
        {field.name + kPositionsSuffix, DType::kInt64, shape, count * sizeof(int64_t), [=, &field](std::byte* out) {
           auto* const positions = reinterpret_cast<int64_t*>(out);
           std::fill_n(positions, count, field.padding_idx);
           ForEachToken(field, lengths, padded, tokens(),
                        [positions](uint64_t place, int64_t position) { positions[place] = position; });
         }});
  }
}

PendingTensor IntegerTensor(std::string name, std::vector<uint64_t> shape, std::vector<uint64_t> values) {
  const uint64_t size = values.size() * sizeof(uint64_t);
  return {std::move(name), DType::kInt64, std::move(shape), size, [values = std::move(values)](std::byte* out) {
            std::copy(values.begin(), values.end(), reinterpret_cast<uint64_t*>(out));
          }};
}

PendingTensor BlobTensor(std::string name, DType dtype, std::vector<uint64_t> shape,
                         std::vector<absl::string_view> blobs, std::shared_ptr<const void> owner) {
  uint64_t size = blobs.size() * sizeof(uint64_t);
  for (const absl::string_view blob : blobs) size += blob.size();
  return {std::move(name), dtype, std::move(shape), size,
          [blobs = std::move(blobs), owner = std::move(owner)](std::byte* out) {
            auto* ends = reinterpret_cast<uint64_t*>(out);
            char* const bytes = reinterpret_cast<char*>(ends + blobs.size());
            char* at = bytes;
            for (const absl::string_view blob : blobs) {
              at = std::copy(blob.begin(), blob.end(), at);
              *ends++ = at - bytes;
            }
          }};
}

}  // namespace shardfeed::server
