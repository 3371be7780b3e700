#include "client/collective/heartbeat_message.h"

#include <cstring>

#include "absl/strings/str_cat.h"
#include "common/message_socket.h"

namespace shardfeed {
namespace {

constexpr uint64_t kVersion = 1;  // As the message's kind.
constexpr size_t kLongestText = 4096;

}  // namespace

void SendHeartbeat(int socket, const HeartbeatMessage& message) {
  const absl::string_view numbers(reinterpret_cast<const char*>(&message.numbers), sizeof(message.numbers));
  SendMessage(socket, kVersion, absl::StrCat(numbers, absl::string_view(message.text).substr(0, kLongestText)));
}

std::optional<HeartbeatMessage> ReceiveHeartbeat(int socket, uint64_t token) {
  HeartbeatMessage message;
  const std::optional<Message<uint64_t>> received =
      ReceiveMessage<uint64_t>(socket, sizeof(message.numbers) + kLongestText);
  if (!received || received->kind != kVersion || received->body.size() < sizeof(message.numbers)) return std::nullopt;
  std::memcpy(&message.numbers, received->body.data(), sizeof(message.numbers));
  message.text = received->body.substr(sizeof(message.numbers));
  return message.numbers.token == token ? std::optional(std::move(message)) : std::nullopt;
}

}  // namespace shardfeed
