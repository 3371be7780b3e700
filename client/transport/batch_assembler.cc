#include "client/transport/batch_assembler.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "common/status.h"

namespace shardfeed {
namespace {

namespace io = google::protobuf::io;
using google::protobuf::internal::WireFormatLite;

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

}  // namespace

absl::StatusOr<std::optional<RawBatch>> BatchAssembler::Add(grpc::ByteBuffer& frame) {
  const std::optional<DataField> data = ParseAroundData(frame, message_);
  if (!data) return Malformed();
  if (message_.has_header()) SF_RETURN_IF_ERROR(Begin());
  if (!batch_) {
    if (data->size > 0 || !message_.ids().empty()) return Malformed();
    return std::nullopt;
  }
  const v1::BatchHeader& header = batch_->header;
  std::vector<uint64_t>& ids = batch_->ids;
  ids.insert(ids.end(), message_.ids().begin(), message_.ids().end());
  batch_->draws.insert(batch_->draws.end(), message_.draws().begin(), message_.draws().end());
  if (std::max(ids.size(), batch_->draws.size()) > header.samples() || filled_ + data->size > header.size_bytes() ||
      (data->size > 0 && !CopyData(frame, *data, batch_->payload.bytes.get() + filled_))) {
    return Malformed();
  }
  filled_ += data->size;
  if (ids.size() < header.samples() || filled_ < header.size_bytes()) return std::nullopt;
  SF_RETURN_IF_ERROR(CheckBatch(*batch_));
  return std::exchange(batch_, std::nullopt);
}

absl::Status BatchAssembler::Begin() {
  constexpr uint64_t kLargestBatch = uint64_t{1} << 40;
  v1::BatchHeader& header = *message_.mutable_header();
  if (batch_ || header.size_bytes() > kLargestBatch || (header.has_slot() && borrower_ == nullptr)) return Malformed();
  SF_ASSIGN_OR_RETURN(Payload payload, header.has_slot() ? borrower_->Borrow(header) : allocate_(header.size_bytes()));
  filled_ = header.has_slot() ? header.size_bytes() : 0;
  batch_ = {std::move(header), {}, std::move(payload)};
  return absl::OkStatus();
}

}  // namespace shardfeed
