// Values laid out as a batch's tensors: padding, lengths, masks and positions.
#ifndef SHARDFEED_SERVER_BATCH_TENSORS_H_
#define SHARDFEED_SERVER_BATCH_TENSORS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "server/batch/field_values.h"
#include "shardfeed/dtype.h"

namespace shardfeed::server {

// A tensor whose size is known, and which has yet to be written. Strings and blobs take `count` 64-bit ends, each
// counted from the first byte after them, and then their bytes.
struct PendingTensor {
  std::string name;
  DType dtype;
  std::vector<uint64_t> shape;
  uint64_t size;
  std::function<void(std::byte* out)> write;
};

// The shape of a batch of a field whose samples are padded to `sample`.
std::vector<uint64_t> BatchShape(const ViewField& field, uint64_t samples, std::span<const uint64_t> sample);

// Appends the field's tensor, and those that go with it.
void AddFieldTensors(const ViewField& field, FieldValues values, std::vector<PendingTensor>& tensors);

// Appends its mask and positions. `tokens` has the field's numbers, end to end, by the time that they are written.
void AddTokenTensors(const ViewField& field, const std::vector<uint64_t>& lengths, std::vector<uint64_t> shape,
                     const std::function<const std::byte*()>& tokens, std::vector<PendingTensor>& tensors);

// With copies of a value that the type can hold; by default 0.
void FillWith(std::optional<double> value, DType dtype, std::span<std::byte> out);

PendingTensor IntegerTensor(std::string name, std::vector<uint64_t> shape, std::vector<uint64_t> values);

// `owner` keeps the blobs' bytes alive.
PendingTensor BlobTensor(std::string name, DType dtype, std::vector<uint64_t> shape,
                         std::vector<absl::string_view> blobs, std::shared_ptr<const void> owner);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_TENSORS_H_
