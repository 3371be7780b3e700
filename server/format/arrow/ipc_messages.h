// The framing of Arrow's files and streams. All of it throws.
#ifndef SHARDFEED_SERVER_FORMAT_ARROW_IPC_MESSAGES_H_
#define SHARDFEED_SERVER_FORMAT_ARROW_IPC_MESSAGES_H_

#include <arrow/buffer.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/format/arrow/library.h"

namespace shardfeed::server::columnar {

// A table in a flatbuffer. The library does not tell where a batch's buffers lie, so that is read from the messages
// here.
class FlatTable {
 public:
  static FlatTable Root(std::shared_ptr<arrow::Buffer> bytes);

  uint64_t position() const { return position_; }

  template <typename T>
  T Scalar(int field) const {
    const std::optional<uint64_t> place = Find(field);
    return place ? At<T>(*place) : T{};
  }
  std::optional<FlatTable> Table(int field) const;

  // A vector of structs, each of `width` 64-bit words.
  std::vector<uint64_t> Words(int field, size_t width) const;

 private:
  FlatTable(std::shared_ptr<arrow::Buffer> bytes, uint64_t position) : bytes_(std::move(bytes)), position_(position) {}

  template <typename T>
  T At(uint64_t place) const {
    const auto size = static_cast<uint64_t>(bytes_->size());
    if (place > size || sizeof(T) > size - place) Damaged("its metadata points outside itself");
    T value;
    std::memcpy(&value, bytes_->data() + place, sizeof(T));
    return value;
  }
  std::optional<uint64_t> Find(int field) const;

  std::shared_ptr<arrow::Buffer> bytes_;
  uint64_t position_;
};

struct IpcMessage {
  std::shared_ptr<arrow::Buffer> metadata;
  ByteSpan body;
};

// Visits the schema, and then the dictionaries and batches of a file or a stream in the order in which they apply.
void ForEachMessage(const ByteSource& source, absl::FunctionRef<void(const IpcMessage&)> visit);

}  // namespace shardfeed::server::columnar

#endif  // SHARDFEED_SERVER_FORMAT_ARROW_IPC_MESSAGES_H_
