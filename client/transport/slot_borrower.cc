#include "client/transport/slot_borrower.h"

#include "absl/strings/strip.h"
#include "common/message_socket.h"
#include "common/status.h"
#include "common/unix_socket.h"
#include "shardfeed/v1/feed.grpc.pb.h"

namespace shardfeed {
namespace {

constexpr timeval kPatience{5, 0};
constexpr uint64_t kLongestTicket = 256;

std::optional<SocketName> AskForSocket(const Channel& channel) {
  absl::string_view target = channel.target;
  grpc::ClientContext context;
  channel.Authorize(context);
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(kPatience.tv_sec));
  v1::GetSharedMemorySocketResponse response;
  if (!v1::Feed::Stub(channel.grpc).GetSharedMemorySocket(&context, {}, &response).ok()) return std::nullopt;
  // A daemon elsewhere must not be able to point its client at any socket it likes.
  if (response.abstract_name().starts_with("shardfeed-")) return SocketName::Of('\0' + response.abstract_name());
  if (response.path_suffix().empty() || !absl::ConsumePrefix(&target, "unix:")) return std::nullopt;
  return SocketName::Of(absl::StrCat(target, response.path_suffix()));
}

}  // namespace

std::shared_ptr<SlotBorrower> SlotBorrower::Connect(const Channel& channel) {
  const std::optional<SocketName> name = AskForSocket(channel);
  if (!name) return nullptr;
  auto borrower = std::make_shared<SlotBorrower>();
  borrower->socket_ = Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int socket = borrower->socket_.get();
  for (const int wait : {SO_RCVTIMEO, SO_SNDTIMEO}) setsockopt(socket, SOL_SOCKET, wait, &kPatience, sizeof(kPatience));
  if (!name->Connect(socket)) return nullptr;
  std::optional<Message<SlotMessage>> message = ReceiveMessage<SlotMessage>(socket, kLongestTicket);
  if (!message || message->kind != SlotMessage::kTicket) return nullptr;
  borrower->ticket_ = std::move(message->body);
  return borrower;
}

absl::Status SlotBorrower::Map(const v1::StreamStart& start) {
  std::optional<Message<SlotMessage>> message = ReceiveMessage<SlotMessage>(socket_.get(), 0);
  if (!message || message->kind != SlotMessage::kSlots) return Malformed();
  SF_ASSIGN_OR_RETURN(slots_, SharedSlots::Map(std::move(message->descriptor), start.slots(), start.slot_bytes()));
  return absl::OkStatus();
}

absl::StatusOr<Payload> SlotBorrower::Borrow(const v1::BatchHeader& header) {
  if (slots_ == nullptr || header.slot() >= slots_->count() || header.size_bytes() > slots_->slot_bytes()) {
    return Malformed();
  }
  const auto give_back = [self = shared_from_this(), slot = header.slot()](std::byte*) { self->GiveBack(slot); };
  // With two slots the daemon can fill one while the other is being copied out.
  const uint64_t left_to_daemon = slots_->count() >= 4 ? 2 : 1;
  return Payload{{slots_->slot(header.slot()), give_back}, slots_, slots_->count() - left_to_daemon};
}

// If it fails the stream is over. A forked child must not give back what its parent still reads.
void SlotBorrower::GiveBack(uint8_t slot) const {
  if (getpid() != process_) return;
  while (send(socket_.get(), &slot, sizeof(slot), MSG_NOSIGNAL) < 0 && errno == EINTR) continue;
}

}  // namespace shardfeed
