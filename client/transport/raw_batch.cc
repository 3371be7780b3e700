#include "client/transport/raw_batch.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/buffer_recycler.h"
#include "common/status.h"

namespace shardfeed {
namespace {

std::span<const uint64_t> Shape(const v1::TensorHeader& tensor) {
  return {tensor.shape().data(), static_cast<size_t>(tensor.shape_size())};
}

// Of a tensor of strings or blobs.
std::span<const uint64_t> Ends(const v1::TensorHeader& tensor, const std::byte* batch) {
  return {reinterpret_cast<const uint64_t*>(batch + tensor.offset_bytes()), SaturatingProduct(Shape(tensor))};
}

absl::Status CheckTensor(const v1::TensorHeader& tensor, const RawBatch& raw) {
  const std::optional<DType> dtype = DTypeFromName(tensor.dtype());
  if (!dtype) {
    return Unimplemented("the field '", tensor.name(), "' has a type that this client does not know; upgrade it");
  }
  if (SaturatingAdd(tensor.offset_bytes(), tensor.size_bytes()) > raw.header.size_bytes() ||
      tensor.offset_bytes() % Buffer::kAlignment != 0) {
    return Malformed();
  }
  if (const size_t width = DTypeSize(*dtype); width > 0) {
    return SaturatingProduct(Shape(tensor), width) == tensor.size_bytes() ? absl::OkStatus() : Malformed();
  }
  if (SaturatingProduct(Shape(tensor), sizeof(uint64_t)) > tensor.size_bytes()) return Malformed();
  const std::span<const uint64_t> ends = Ends(tensor, raw.payload.bytes.get());
  const bool fits = (ends.empty() ? 0 : ends.back()) == tensor.size_bytes() - ends.size_bytes();
  return fits && std::is_sorted(ends.begin(), ends.end()) ? absl::OkStatus() : Malformed();
}

}  // namespace

Allocator HeapAllocator(size_t idle_bytes) {
  return [recycler = BufferRecycler(idle_bytes)](uint64_t size) mutable {
    const std::shared_ptr<Buffer> buffer = recycler.Take(std::max<uint64_t>(1, size));
    return Payload{{buffer, buffer->data()}};
  };
}

absl::Status Malformed() {
  return absl::InternalError("the server sent a malformed batch; check that it is a shardfeed daemon");
}

absl::Status CheckBatch(const RawBatch& raw) {
  if (raw.header.valid() > raw.ids.size() || (!raw.draws.empty() && raw.draws.size() != raw.ids.size())) {
    return Malformed();
  }
  for (const v1::TensorHeader& tensor : raw.header.tensors()) SF_RETURN_IF_ERROR(CheckTensor(tensor, raw));
  return absl::OkStatus();
}

std::vector<uint32_t> SourcesOf(const RawBatch& raw) {
  const auto& firsts = raw.header.first_ids();
  std::vector<uint32_t> sources(firsts.empty() ? 0 : raw.ids.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    sources[i] = std::upper_bound(firsts.begin() + 1, firsts.end(), raw.ids[i]) - firsts.begin() - 1;
  }
  return sources;
}

Batch ToBatch(RawBatch raw) {
  std::vector<uint32_t> sources = SourcesOf(raw);
  const v1::BatchHeader& header = raw.header;
  const std::shared_ptr<std::byte>& bytes = raw.payload.bytes;
  Batch batch{header.epoch(),
              header.step(),
              header.steps_in_epoch(),
              std::move(raw.ids),
              header.valid(),
              header.state(),
              {},
              std::move(sources),
              std::move(raw.draws)};
  for (const v1::TensorHeader& tensor : header.tensors()) {
    const DType dtype = *DTypeFromName(tensor.dtype());
    const std::span<const uint64_t> ends =
        DTypeSize(dtype) == 0 ? Ends(tensor, bytes.get()) : std::span<const uint64_t>();
    batch.fields.push_back({tensor.name(),
                            Tensor(dtype, {tensor.shape().begin(), tensor.shape().end()},
                                   {bytes, bytes.get() + tensor.offset_bytes() + ends.size_bytes()},
                                   tensor.size_bytes() - ends.size_bytes(), ends),
                            tensor.has_step_tokens() ? std::optional(tensor.step_tokens()) : std::nullopt});
  }
  return batch;
}

}  // namespace shardfeed
