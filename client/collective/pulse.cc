#include "client/collective/pulse.h"

#include <cstring>

#include "absl/strings/str_cat.h"
#include "common/message_socket.h"

namespace shardfeed {
namespace {

constexpr uint64_t kVersion = 1;  // As the message's kind.
constexpr size_t kLongestText = 4096;

}  // namespace

void SendPulse(int socket, const Pulse& pulse) {
  const absl::string_view numbers(reinterpret_cast<const char*>(&pulse.numbers), sizeof(pulse.numbers));
  SendMessage(socket, kVersion, absl::StrCat(numbers, absl::string_view(pulse.text).substr(0, kLongestText)));
}

std::optional<Pulse> ReceivePulse(int socket, uint64_t token) {
  Pulse pulse;
  const std::optional<Message<uint64_t>> message =
      ReceiveMessage<uint64_t>(socket, sizeof(pulse.numbers) + kLongestText);
  if (!message || message->kind != kVersion || message->body.size() < sizeof(pulse.numbers)) return std::nullopt;
  std::memcpy(&pulse.numbers, message->body.data(), sizeof(pulse.numbers));
  pulse.text = message->body.substr(sizeof(pulse.numbers));
  return pulse.numbers.token == token ? std::optional(std::move(pulse)) : std::nullopt;
}

}  // namespace shardfeed
