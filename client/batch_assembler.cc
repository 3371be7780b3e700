#include "client/batch_assembler.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>

#include "common/arithmetic.h"
#include "common/status.h"
#include "proto/convert.h"

namespace shardfeed {
namespace {

namespace io = google::protobuf::io;
using google::protobuf::internal::WireFormatLite;

absl::Status Malformed() {
  return absl::InternalError("the server sent a malformed batch; check that it is a shardfeed daemon");
}

struct DataField {
  int offset = 0;
  int size = 0;
};

// Parses all of a frame but its data, and says where that lies.
std::optional<DataField> ParseAroundData(grpc::ByteBuffer& frame, v1::Frame& message) {
  std::string rest;
  DataField data;
  {
    grpc::ProtoBufferReader reader(&frame);
    io::CodedInputStream in(&reader);
    io::StringOutputStream rest_stream(&rest);
    io::CodedOutputStream out(&rest_stream);
    while (const uint32_t tag = in.ReadTag()) {
      if (tag != WireFormatLite::MakeTag(v1::Frame::kDataFieldNumber, WireFormatLite::WIRETYPE_LENGTH_DELIMITED)) {
        if (!WireFormatLite::SkipField(&in, tag, &out)) return std::nullopt;
        continue;
      }
      if (!in.ReadVarintSizeAsInt(&data.size)) return std::nullopt;
      data.offset = in.CurrentPosition();
      if (!in.Skip(data.size)) return std::nullopt;
    }
  }
  return message.ParseFromString(rest) ? std::optional(data) : std::nullopt;
}

bool CopyData(grpc::ByteBuffer& frame, DataField data, std::byte* out) {
  grpc::ProtoBufferReader reader(&frame);
  io::CodedInputStream in(&reader);
  return in.Skip(data.offset) && in.ReadRaw(out, data.size);
}

absl::StatusOr<Tensor> MakeTensor(const v1::TensorHeader& header, const std::shared_ptr<Buffer>& bytes, uint64_t size) {
  const std::optional<DType> dtype = DTypeFromName(header.dtype());
  if (!dtype) {
    return Unimplemented("the field '", header.name(), "' has a type that this client does not know; upgrade it");
  }
  if (SaturatingAdd(header.offset_bytes(), header.size_bytes()) > size ||
      header.offset_bytes() % Buffer::kAlignment != 0) {
    return Malformed();
  }
  std::vector<uint64_t> shape(header.shape().begin(), header.shape().end());
  const std::byte* const start = bytes->data() + header.offset_bytes();
  const bool has_ends = DTypeSize(*dtype) == 0;
  const uint64_t fixed = SaturatingProduct(shape, has_ends ? sizeof(uint64_t) : DTypeSize(*dtype));
  if (has_ends ? fixed > header.size_bytes() : fixed != header.size_bytes()) return Malformed();
  if (!has_ends) return Tensor(*dtype, std::move(shape), {bytes, start}, fixed);

  const std::span ends(reinterpret_cast<const uint64_t*>(start), fixed / sizeof(uint64_t));
  const uint64_t text_size = header.size_bytes() - fixed;
  if (!std::is_sorted(ends.begin(), ends.end()) || (ends.empty() ? 0 : ends.back()) != text_size) return Malformed();
  return Tensor(*dtype, std::move(shape), {bytes, start + fixed}, text_size, ends);
}

}  // namespace

absl::StatusOr<std::optional<Batch>> BatchAssembler::Add(grpc::ByteBuffer& frame) {
  constexpr uint64_t kLargestBatch = uint64_t{1} << 40;
  const std::optional<DataField> data = ParseAroundData(frame, message_);
  if (!data) return Malformed();
  if (message_.has_header()) {
    if (bytes_ != nullptr || message_.header().size_bytes() > kLargestBatch) return Malformed();
    header_.Swap(message_.mutable_header());
    bytes_ = recycler_.Take(std::max<uint64_t>(1, header_.size_bytes()));
    ids_.clear();
    filled_ = 0;
  }
  if (bytes_ == nullptr) {
    return data->size == 0 && message_.ids().empty() ? absl::StatusOr<std::optional<Batch>>(std::nullopt) : Malformed();
  }
  ids_.insert(ids_.end(), message_.ids().begin(), message_.ids().end());
  if (ids_.size() > header_.samples() || filled_ + data->size > header_.size_bytes() ||
      !CopyData(frame, *data, bytes_->data() + filled_)) {
    return Malformed();
  }
  filled_ += data->size;
  if (ids_.size() < header_.samples() || filled_ < header_.size_bytes()) return std::nullopt;
  return Complete();
}

absl::StatusOr<Batch> BatchAssembler::Complete() {
  const std::shared_ptr<Buffer> bytes = std::move(bytes_);
  Batch batch{header_.epoch(), header_.step(),  header_.steps_in_epoch(),
              std::move(ids_), header_.valid(), header_.state()};
  if (batch.valid > batch.ids.size()) return Malformed();
  for (const v1::TensorHeader& header : header_.tensors()) {
    SF_ASSIGN_OR_RETURN(Tensor tensor, MakeTensor(header, bytes, filled_));
    batch.fields.push_back({header.name(), std::move(tensor)});
  }
  return batch;
}

}  // namespace shardfeed
