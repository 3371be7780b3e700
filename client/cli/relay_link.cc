#include "client/cli/relay_link.h"

#include <google/protobuf/util/json_util.h>

#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/message_socket.h"
#include "common/text.h"

namespace shardfeed {
namespace {

absl::string_view Bytes(std::span<const uint64_t> numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()};
}

// JSON: a name, a type, a shape, an offset and the step's tokens for each tensor; and a mixture's first ids.
std::string Layout(const v1::BatchHeader& header) {
  const auto append = [](std::string* out, const v1::TensorHeader& tensor) {
    absl::StrAppend(out, "[", DoubleQuoted(tensor.name()), ",\"", tensor.dtype(), "\",[",
                    absl::StrJoin(tensor.shape(), ","), "],", tensor.offset_bytes(), ",",
                    tensor.has_step_tokens() ? absl::StrCat(tensor.step_tokens()) : "null", "]");
  };
  return absl::StrCat("[[", absl::StrJoin(header.tensors(), ",", append), "],[", absl::StrJoin(header.first_ids(), ","),
                      "]]");
}

}  // namespace

// If sending fails Python has gone, which Receive reports.
void RelayLink::Send(RelayMessage kind, absl::string_view body) {
  std::lock_guard lock(sending_);
  SendMessage(socket_, kind, body);
}

void RelayLink::SendJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string json;
  if (google::protobuf::util::MessageToJsonString(message, &json, options).ok()) return Send(RelayMessage::kJson, json);
  SendError(absl::InternalError("the server's answer can't be read; check that it is a shardfeed daemon"));
}

void RelayLink::SendNumbers(std::span<const uint64_t> numbers) { Send(RelayMessage::kNumbers, Bytes(numbers)); }

void RelayLink::SendError(const absl::Status& status) {
  const uint64_t code = status.raw_code();
  Send(RelayMessage::kError, absl::StrCat(Bytes({&code, 1}), Printable(status.message())));
}

void RelayLink::SendBatch(const RawBatch& batch) {
  const v1::BatchHeader& header = batch.header;
  const Payload& payload = batch.payload;
  std::lock_guard lock(sending_);
  const uint64_t memory = Announce(payload.slots);
  const uint64_t number = next_number_++;
  {
    std::lock_guard lending(lending_);
    lent_[number] = payload;
  }
  const uint64_t head[] = {number,
                           memory,
                           static_cast<uint64_t>(payload.bytes.get() - payload.slots->slot(0)),
                           header.size_bytes(),
                           payload.most_held,
                           header.epoch(),
                           header.step(),
                           header.steps_in_epoch(),
                           header.is_last() ? 1U : 0U,
                           header.valid(),
                           header.left_out(),
                           batch.ids.size(),
                           batch.draws.size(),
                           header.state().size()};
  SendMessage(socket_, RelayMessage::kBatch,
              absl::StrCat(Bytes(head), Bytes(batch.ids), Bytes(batch.draws), header.state(), Layout(header)));
}

uint64_t RelayLink::Announce(const std::shared_ptr<const SharedSlots>& slots) {
  for (const auto& [number, known] : announced_) {
    if (known.lock() == slots) return number;
  }
  std::vector<uint64_t> body = {next_number_++, slots->count() * slots->slot_bytes()};
  std::erase_if(announced_, [&](const auto& entry) {
    const bool is_unused = entry.second.expired();
    if (is_unused) body.push_back(entry.first);
    return is_unused;
  });
  announced_[body[0]] = slots;
  SendMessage(socket_, RelayMessage::kMemory, Bytes(body), slots->descriptor());
  return body[0];
}

std::vector<std::string> RelayLink::ReceiveRequest() const {
  const std::optional<Message<RelayMessage>> message = ReceiveMessage<RelayMessage>(socket_, UINT32_MAX);
  if (!message || message->kind != RelayMessage::kRequest) return {};
  std::vector<std::string> words = absl::StrSplit(message->body, absl::ByChar('\0'));
  words.pop_back();
  return words;
}

std::optional<RelayLink::Request> RelayLink::Receive() {
  const std::optional<Message<RelayMessage>> message = ReceiveMessage<RelayMessage>(socket_, UINT32_MAX);
  if (!message) return std::nullopt;
  Request request{message->kind, std::vector<uint64_t>(message->body.size() / sizeof(uint64_t))};
  message->body.copy(reinterpret_cast<char*>(request.numbers.data()), request.numbers.size() * sizeof(uint64_t));
  if (request.kind == RelayMessage::kFetch) return request;
  std::lock_guard lock(lending_);
  for (const uint64_t number : request.numbers) lent_.erase(number);
  return request;
}

}  // namespace shardfeed
