#include "server/rpc/slot_socket.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_format.h"
#include "common/message_socket.h"
#include "common/status.h"
#include "common/unix_socket.h"
#include "server/base/log.h"
#include "server/rpc/listen_address.h"

namespace shardfeed::server {
namespace {

// What an event is about. Connections count on from the last.
enum Source : uint8_t { kStop, kListener, kFirstConnection };

// Anyone on the host may connect, so what they can hold is bounded.
constexpr size_t kMostUnclaimed = 256;
constexpr std::chrono::seconds kTicketLife(10);

bool Watch(const Descriptor& events, int descriptor, uint64_t source, uint32_t kinds = EPOLLIN) {
  epoll_event event{kinds, {.u64 = source}};
  return epoll_ctl(events.get(), EPOLL_CTL_ADD, descriptor, &event) == 0;
}

}  // namespace

SlotSocket::SlotSocket(const Address& daemon)
    : events_(epoll_create1(EPOLL_CLOEXEC)), stop_(eventfd(0, EFD_CLOEXEC)), next_connection_(kFirstConnection) {
  if (const std::string path = daemon.socket_path + kPathSuffix;
      !daemon.socket_path.empty() && CheckListenAddress("unix:" + path).ok()) {
    unlink(path.c_str());  // Left by a daemon that was killed.
    if (Listen(path)) path_ = path;
  }
  if (const std::string name = "shardfeed-" + RandomName(); path_.empty() && Listen('\0' + name)) abstract_name_ = name;
  // By edge, or a connection that can't be accepted for lack of descriptors would keep the thread spinning.
  if (listener_.valid() && Watch(events_, stop_.get(), kStop) &&
      Watch(events_, listener_.get(), kListener, EPOLLIN | EPOLLET)) {
    thread_ = std::thread(&SlotSocket::Run, this);
    return;
  }
  LogWarning(absl::StrCat("there is no socket for shared memory (", ErrnoText(errno), "), so all batches go by gRPC"));
  listener_ = Descriptor();
}

SlotSocket::~SlotSocket() {
  if (!path_.empty()) unlink(path_.c_str());
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

bool SlotSocket::Listen(const std::string& name) {
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const std::optional<SocketName> address = SocketName::Of(name);
  if (!address || !address->Bind(listener.get()) || listen(listener.get(), SOMAXCONN) != 0) return false;
  listener_ = std::move(listener);
  return true;
}

std::string SlotSocket::RandomName() {
  return absl::StrFormat("%08x%08x%08x%08x", random_(), random_(), random_(), random_());
}

std::shared_ptr<SlotLender> SlotSocket::Claim(const std::string& ticket) {
  std::lock_guard lock(mutex_);
  const auto found =
      std::find_if(unclaimed_.begin(), unclaimed_.end(), [&](const Unclaimed& each) { return each.ticket == ticket; });
  if (found == unclaimed_.end()) return nullptr;
  std::shared_ptr<SlotLender> lender = std::move(found->lender);
  unclaimed_.erase(found);
  return lender;
}

void SlotSocket::Run() {
  std::array<epoll_event, 64> events;
  for (bool awaits_claims = false;;) {
    const int count = epoll_wait(events_.get(), events.data(), events.size(), awaits_claims ? 1000 : -1);
    for (int i = 0; i < count; ++i) {
      const uint64_t source = events[i].data.u64;
      if (source == kStop) return;
      source == kListener ? Accept() : Read(source);
    }
    std::lock_guard lock(mutex_);
    while (!unclaimed_.empty() && unclaimed_.front().expires < Clock::now()) unclaimed_.pop_front();
    awaits_claims = !unclaimed_.empty();
  }
}

void SlotSocket::Accept() {
  while (true) {
    Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket.valid()) break;
    const auto lender = std::make_shared<SlotLender>(std::move(socket));
    const std::string ticket = RandomName();
    std::lock_guard lock(mutex_);
    if (!Watch(events_, lender->socket(), next_connection_) ||
        !SendMessage(lender->socket(), SlotMessage::kTicket, ticket)) {
      continue;
    }
    connections_[next_connection_++] = lender;
    if (unclaimed_.size() == kMostUnclaimed) unclaimed_.pop_front();
    unclaimed_.push_back({ticket, Clock::now() + kTicketLife, lender});
    std::erase_if(connections_, [](const auto& entry) { return entry.second.expired(); });
  }
}

void SlotSocket::Read(uint64_t connection) {
  const auto found = connections_.find(connection);
  const std::shared_ptr<SlotLender> lender = found == connections_.end() ? nullptr : found->second.lock();
  if (lender == nullptr || lender->TakeReturns()) return;
  epoll_ctl(events_.get(), EPOLL_CTL_DEL, lender->socket(), nullptr);
  std::lock_guard lock(mutex_);
  std::erase_if(unclaimed_, [&](const Unclaimed& each) { return each.lender == lender; });
}

}  // namespace shardfeed::server
