#include "client/cli/relay_link.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/message_socket.h"
#include "common/status.h"
#include "common/text.h"
#include "proto/json.h"

namespace shardfeed {
namespace {

absl::string_view Bytes(std::span<const uint64_t> numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()};
}

// For each tensor a name, a type, its count of dimensions and whether it has the step's tokens; and a mixture's first
// ids.
std::string Layout(const v1::BatchHeader& header) {
  const auto append = [](std::string* out, const v1::TensorHeader& tensor) {
    absl::StrAppend(out, "[", DoubleQuoted(tensor.name()), ",\"", tensor.dtype(), "\",", tensor.shape_size(), ",",
                    tensor.has_step_tokens() ? "true" : "false", "]");
  };
  return absl::StrCat("[[", absl::StrJoin(header.tensors(), ",", append), "],[", absl::StrJoin(header.first_ids(), ","),
                      "]]");
}

bool HaveOneLayout(const v1::BatchHeader& one, const v1::BatchHeader& other) {
  const auto are_alike = [](const v1::TensorHeader& a, const v1::TensorHeader& b) {
    return a.name() == b.name() && a.dtype() == b.dtype() && a.shape_size() == b.shape_size() &&
           a.has_step_tokens() == b.has_step_tokens();
  };
  return std::ranges::equal(one.tensors(), other.tensors(), are_alike) &&
         std::ranges::equal(one.first_ids(), other.first_ids());
}

}  // namespace

// If sending fails Python has gone, which Receive reports.
void RelayLink::Send(RelayMessage kind, absl::string_view body) {
  std::lock_guard lock(sending_);
  SendMessage(socket_, kind, body);
}

void RelayLink::SendJson(const google::protobuf::Message& message) {
  if (const auto json = ToJson(message, JsonKeys::kAsDeclared)) return Send(RelayMessage::kJson, *json);
  SendError(absl::InternalError("the server's answer can't be read; check that it is a shardfeed daemon"));
}

void RelayLink::SendNumbers(std::span<const uint64_t> numbers) { Send(RelayMessage::kNumbers, Bytes(numbers)); }

void RelayLink::SendError(const absl::Status& status) {
  const uint64_t code = status.raw_code();
  Send(RelayMessage::kError, absl::StrCat(Bytes({&code, 1}), Printable(status.message())));
}

void RelayLink::SendBatch(const RawBatch& batch, uint64_t group) {
  const v1::BatchHeader& header = batch.header;
  const Payload& payload = batch.payload;
  std::lock_guard lock(sending_);
  if (!laid_out_ || !HaveOneLayout(*laid_out_, header)) {
    SendMessage(socket_, RelayMessage::kLayout, Layout(laid_out_.emplace(header)));
  }
  const uint64_t memory = Announce(payload.slots);
  const uint64_t number = next_number_++;
  {
    std::lock_guard lending(lending_);
    lent_[number] = payload;
  }
  std::vector<uint64_t> numbers = {number,
                                   memory,
                                   static_cast<uint64_t>(payload.bytes.get() - payload.slots->slot(0)),
                                   header.size_bytes(),
                                   payload.most_held,
                                   group,
                                   header.epoch(),
                                   header.step(),
                                   header.steps_in_epoch(),
                                   header.is_last() ? 1U : 0U,
                                   header.valid(),
                                   header.left_out(),
                                   batch.ids.size(),
                                   batch.draws.size()};
  for (const v1::TensorHeader& tensor : header.tensors()) {
    numbers.insert(numbers.end(), {tensor.offset_bytes(), tensor.step_tokens()});
    numbers.insert(numbers.end(), tensor.shape().begin(), tensor.shape().end());
  }
  SendMessage(socket_, RelayMessage::kBatch,
              absl::StrCat(Bytes(numbers), Bytes(batch.ids), Bytes(batch.draws), header.state()));
}

absl::StatusOr<const std::atomic<uint64_t>*> RelayLink::ShareAsks() {
  SF_ASSIGN_OR_RETURN(asks_, SharedSlots::Create(1, sizeof(uint64_t)));
  std::lock_guard lock(sending_);
  SendMessage(socket_, RelayMessage::kAsks, "", asks_->descriptor());
  return reinterpret_cast<const std::atomic<uint64_t>*>(asks_->slot(0));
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
