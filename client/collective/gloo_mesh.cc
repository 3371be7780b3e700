#include "client/collective/gloo_mesh.h"

#include <gloo/common/error.h>
#include <gloo/transport/address.h>
#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/transport/unbound_buffer.h>

#include <future>
#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "common/tuning.h"

namespace shardfeed {

namespace transport = gloo::transport;

// Passes everything on to the real transport, and knows which buffer is being waited for.
class GlooMesh::Transport : public transport::Context {
 public:
  explicit Transport(std::shared_ptr<transport::Context> real)
      : Context(real->rank, real->size), real_(std::move(real)) {}

  std::unique_ptr<transport::Pair>& getPair(int peer) override { return real_->getPair(peer); }
  std::unique_ptr<transport::Pair>& createPair(int peer) override { return real_->createPair(peer); }
  std::unique_ptr<transport::UnboundBuffer> createUnboundBuffer(void* data, size_t bytes) override;

  // `wait` is one of the buffer's.
  bool Await(transport::UnboundBuffer& buffer, bool (transport::UnboundBuffer::*wait)(int*, std::chrono::milliseconds),
             int* peer) {
    if (!SetAwaited(&buffer)) throw gloo::IoException("aborted");
    const absl::Cleanup forget = [this] { SetAwaited(nullptr); };
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    // The algorithms ignore the result, and would go on.
    if (!(buffer.*wait)(peer, std::max(left, std::chrono::milliseconds(1)))) throw gloo::IoException("aborted");
    return true;
  }

  void Abort() {
    std::lock_guard lock(mutex_);
    is_aborted_ = true;
    if (awaited_ == nullptr) return;
    awaited_->abortWaitRecv();
    awaited_->abortWaitSend();
  }

  Deadline deadline;

 private:
  bool SetAwaited(transport::UnboundBuffer* buffer) {
    std::lock_guard lock(mutex_);
    awaited_ = is_aborted_ ? nullptr : buffer;
    return !is_aborted_;
  }

  const std::shared_ptr<transport::Context> real_;
  std::mutex mutex_;
  transport::UnboundBuffer* awaited_ = nullptr;
  bool is_aborted_ = false;
};

class GlooMesh::Buffer : public transport::UnboundBuffer {
 public:
  Buffer(Transport& transport, std::unique_ptr<UnboundBuffer> real)
      : UnboundBuffer(real->ptr, real->size), transport_(transport), real_(std::move(real)) {}

  bool waitRecv(int* peer, std::chrono::milliseconds) override {
    return transport_.Await(*real_, &UnboundBuffer::waitRecv, peer);
  }
  bool waitSend(int* peer, std::chrono::milliseconds) override {
    return transport_.Await(*real_, &UnboundBuffer::waitSend, peer);
  }
  void abortWaitRecv() override { real_->abortWaitRecv(); }
  void abortWaitSend() override { real_->abortWaitSend(); }
  void send(int peer, uint64_t slot, size_t offset, size_t bytes) override { real_->send(peer, slot, offset, bytes); }
  void recv(int peer, uint64_t slot, size_t offset, size_t bytes) override { real_->recv(peer, slot, offset, bytes); }
  void recv(std::vector<int> peers, uint64_t slot, size_t offset, size_t bytes) override {
    real_->recv(std::move(peers), slot, offset, bytes);
  }

 private:
  Transport& transport_;
  const std::unique_ptr<UnboundBuffer> real_;
};

std::unique_ptr<transport::UnboundBuffer> GlooMesh::Transport::createUnboundBuffer(void* data, size_t bytes) {
  return std::make_unique<Buffer>(*this, real_->createUnboundBuffer(data, bytes));
}

GlooMesh::GlooMesh(int rank, int size, const std::string& host) : Context(rank, size) {
  // Gloo waits five times this for a peer to connect. A peer that has died is noticed sooner, by its heartbeat.
  constexpr std::chrono::seconds kConnectTimeout(24);
  // Gloo's thread spins while a caller holds a connection's lock, so it must not preempt that caller when it wakes. It
  // inherits its policy from the thread that makes it.
  device_ = std::async(std::launch::async, [&host] {
              WakeWithoutPreempting();
              return transport::tcp::CreateDevice(host.c_str());
            }).get();
  std::shared_ptr<transport::Context> real = device_->createContext(rank, size);
  real->setTimeout(kConnectTimeout);
  transportContext_ = transport_ = std::make_shared<Transport>(std::move(real));
  for (int peer = 0; peer < size; ++peer) {
    if (peer != rank) transport_->createPair(peer);
  }
}

std::vector<std::string> GlooMesh::Addresses() {
  std::vector<std::string> addresses(size);
  for (int peer = 0; peer < size; ++peer) {
    if (peer == rank) continue;
    const std::vector<char> bytes = getPair(peer)->address().bytes();
    addresses[peer].assign(bytes.begin(), bytes.end());
  }
  return addresses;
}

void GlooMesh::Connect(const std::vector<std::string>& addresses) {
  for (int peer = 0; peer < size; ++peer) {
    if (peer != rank) getPair(peer)->connect({addresses[peer].begin(), addresses[peer].end()});
  }
}

void GlooMesh::SetDeadline(Deadline deadline) { transport_->deadline = deadline; }

void GlooMesh::Abort() {
  transport_->Abort();
  closeConnections();
}

}  // namespace shardfeed
