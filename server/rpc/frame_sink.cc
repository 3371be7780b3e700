#include "server/rpc/frame_sink.h"

#include "absl/strings/str_replace.h"
#include "common/text.h"
#include "proto/convert.h"
#include "server/base/wire.h"

namespace shardfeed::server {
namespace {

void FillHeader(const ReadyBatch& batch, v1::BatchHeader& header) {
  header.set_epoch(batch.step.epoch);
  header.set_step(batch.step.number);
  header.set_steps_in_epoch(batch.step.steps_in_epoch);
  header.set_samples(batch.ids.size());
  header.set_valid(batch.step.valid);
  header.set_state(batch.state);
  header.set_size_bytes(batch.size);
  if (batch.shared_slot) header.set_slot(*batch.shared_slot);
  header.set_is_last(batch.is_last);
  header.set_left_out(batch.left_out);
  header.mutable_first_ids()->Add(batch.first_ids.begin(), batch.first_ids.end());
  for (const TensorPlace& place : batch.tensors) {
    v1::TensorHeader& tensor = *header.add_tensors();
    tensor.set_name(place.name);
    tensor.set_dtype(std::string(DTypeName(place.dtype)));
    tensor.mutable_shape()->Add(place.shape.begin(), place.shape.end());
    tensor.set_offset_bytes(place.offset);
    tensor.set_size_bytes(place.size);
    if (place.step_tokens) tensor.set_step_tokens(*place.step_tokens);
  }
}

}  // namespace

std::string FrameSink::Peer() const {
  return absl::StrReplaceAll(context_.peer(), {{"ipv4:", ""}, {"ipv6:", ""}, {"%5B", "["}, {"%5D", "]"}});
}

bool FrameSink::IsOpen() { return !context_.IsCancelled() && (!is_lending_ || lender_->IsOpen()); }

bool FrameSink::Start(const StreamStart& start) {
  v1::Frame frame;
  v1::StreamStart& message = *frame.mutable_start();
  message.set_stream_id(start.id);
  message.set_state(EncodeState(start.origin.state));
  message.set_batches(start.batches);
  message.set_steps_per_epoch(start.steps_per_epoch);
  message.set_steps_in_first_epoch(start.steps_in_first_epoch);
  message.set_epoch(start.origin.state.cursor.epoch);
  message.set_position(start.origin.state.cursor.position);
  message.set_seed(start.origin.state.seed);
  message.set_shuffle(ToProto(start.origin.state.settings.shuffle));
  message.set_shuffle_bytes(start.origin.state.settings.shuffle_bytes);
  message.set_lanes(start.origin.state.settings.lanes);
  message.set_shuffle_files(start.origin.state.settings.shuffle_files);
  message.set_next_phase_start(start.next_phase_start);
  message.set_identity(start.identity);
  message.set_end_epoch(start.end_epoch);
  message.set_left_out(start.left_out);
  message.mutable_versions()->Add(start.versions.begin(), start.versions.end());
  message.set_change(Printable(start.origin.change));
  is_lending_ = start.slots != nullptr;
  if (is_lending_) {
    message.set_slots(start.slots->count());
    message.set_slot_bytes(start.slots->slot_bytes());
    if (!lender_->Share(*start.slots)) return false;
  }
  return Write(frame);
}

bool FrameSink::Warn(const std::string& text) {
  v1::Frame frame;
  frame.set_warning(Printable(text));
  return Write(frame);
}

bool FrameSink::Send(const ReadyBatch& batch) {
  v1::Frame frame;
  FillHeader(batch, *frame.mutable_header());
  if (batch.shared_slot) lender_->Lend(*batch.shared_slot, batch.bytes);
  const uint64_t size = batch.shared_slot ? 0 : batch.size;
  for (uint64_t ids = 0, bytes = 0; ids < batch.ids.size() || bytes < size; frame.Clear()) {
    const uint64_t more_ids = std::min(kIdsInFrame, batch.ids.size() - ids);
    const uint64_t more_bytes = std::min(kDataInFrame, size - bytes);
    frame.mutable_ids()->Add(batch.ids.data() + ids, batch.ids.data() + ids + more_ids);
    if (!batch.draws.empty()) frame.mutable_draws()->Add(batch.draws.data() + ids, batch.draws.data() + ids + more_ids);
    if (!Write(frame, {batch.bytes, batch.bytes.get() + bytes}, more_bytes)) return false;
    ids += more_ids;
    bytes += more_bytes;
  }
  return true;
}

// The data field is appended by hand, as a slice that keeps the batch alive until it has been sent.
bool FrameSink::Write(const v1::Frame& frame, std::shared_ptr<const std::byte> data, uint64_t size) {
  constexpr uint64_t kLengthDelimited = 2;
  if (write_ == nullptr) return IsOpen();
  std::string head = frame.SerializeAsString();
  if (size > 0) {
    PutVarint(uint64_t{v1::Frame::kDataFieldNumber} << 3 | kLengthDelimited, head);
    PutVarint(size, head);
  }
  grpc::Slice slices[2] = {grpc::Slice(head)};
  if (size > 0) {
    using Lease = std::shared_ptr<const std::byte>;
    void* const bytes = const_cast<std::byte*>(data.get());
    slices[1] = grpc::Slice(
        bytes, size, [](void* lease) { delete static_cast<Lease*>(lease); }, new Lease(std::move(data)));
  }
  grpc::WriteOptions options;
  if (std::exchange(expects_more_, false)) options.set_buffer_hint();
  return write_(grpc::ByteBuffer(slices, size > 0 ? 2 : 1), options);
}

}  // namespace shardfeed::server
