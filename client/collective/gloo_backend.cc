#include "client/collective/gloo_backend.h"

#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/broadcast.h>

#include <csignal>
#include <cstring>

#include "absl/functional/function_ref.h"
#include "client/collective/gloo_mesh.h"
#include "common/buffer.h"
#include "common/status.h"

namespace shardfeed {
namespace {

// Gloo writes to sockets without MSG_NOSIGNAL, so a dead peer would kill this process. Its thread inherits the mask.
class NoBrokenPipe {
 public:
  NoBrokenPipe() {
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &before_);
  }
  ~NoBrokenPipe() {
    if (sigismember(&before_, SIGPIPE) == 1) return;
    const timespec now{};
    sigtimedwait(&pipe_, nullptr, &now);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t pipe_;
  sigset_t before_;
};

template <typename T>
T Sum(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::make_unsigned_t<T>>(a) + static_cast<std::make_unsigned_t<T>>(b));
  } else {
    return Narrow<T>(Widen(a) + Widen(b));
  }
}

// `out` may be either input.
template <typename T>
void Reduce(Reduction reduction, T* out, const T* a, const T* b, size_t count) {
  const auto each = [&](auto combine) {
#pragma omp simd
    for (size_t i = 0; i < count; ++i) out[i] = combine(a[i], b[i]);
  };
  if (reduction == Reduction::kSum) each([](T x, T y) { return Sum(x, y); });
  if (reduction == Reduction::kMin) each([](T x, T y) { return Widen(y) < Widen(x) ? y : x; });
  if (reduction == Reduction::kMax) each([](T x, T y) { return Widen(y) > Widen(x) ? y : x; });
}

template <typename T>
void MovePiece(const Piece& piece, double denominator) {
  const auto* const from = static_cast<const T*>(piece.from);
  auto* const to = static_cast<T*>(piece.to);
  if (denominator == 1) {
    if (from != to) std::memcpy(to, from, piece.count * sizeof(T));
    return;
  }
  const size_t count = piece.count;
#pragma omp simd
  for (size_t i = 0; i < count; ++i) to[i] = Divide(from[i], denominator);
}

class GlooBackend : public Backend {
 public:
  std::string name() const override { return "Gloo"; }
  uint64_t direct_bytes() const override { return 2 << 20; }

  absl::StatusOr<std::vector<std::string>> Offer(uint64_t rank, uint64_t world_size, const std::string& host) override {
    const absl::Status status =
        Guarded(Deadline::max(), [&] { mesh_ = std::make_shared<GlooMesh>(rank, world_size, host); });
    if (status.ok()) return mesh_->Addresses();
    return FailedPrecondition("can't listen on ", host, " (", status.message(),
                              "); check SHARDFEED_HOST and ulimit -n");
  }

  absl::StatusOr<std::byte*> Connect(const std::vector<std::string>& offers, uint64_t, uint64_t buffer_bytes,
                                     Deadline deadline) override {
    SF_RETURN_IF_ERROR(Guarded(deadline, [&] { mesh_->Connect(offers); }));
    buffer_ = Buffer(buffer_bytes);
    return buffer_.data();
  }

  absl::Status Check(const Array&) override { return absl::OkStatus(); }

  absl::Status AllReduce(const Array& array, Reduction reduction, const Call& call) override {
    return Run<gloo::AllreduceOptions>(call, [&](gloo::AllreduceOptions& options) {
      WithNumberType(array.type, [&]<typename T>(T) {
        options.setOutput(static_cast<T*>(array.data), array.count);
        options.setReduceFunction([reduction](void* out, const void* a, const void* b, size_t count) {
          Reduce(reduction, static_cast<T*>(out), static_cast<const T*>(a), static_cast<const T*>(b), count);
        });
      });
      gloo::allreduce(options);
    });
  }

  absl::Status Broadcast(void* data, size_t size, uint64_t root, const Call& call) override {
    return Run<gloo::BroadcastOptions>(call, [&](gloo::BroadcastOptions& options) {
      options.setOutput(static_cast<char*>(data), size);
      options.setRoot(static_cast<int>(root));
      gloo::broadcast(options);
    });
  }

  absl::Status AllGather(std::byte* all, size_t size, const Call& call) override {
    return Run<gloo::AllgatherOptions>(call, [&](gloo::AllgatherOptions& options) {
      options.setOutput(all, size * mesh_->size);
      gloo::allgather(options);
    });
  }

  absl::Status Move(std::span<const Piece> pieces, NumberType type, double denominator, const Call&) override {
    for (const Piece& piece : pieces) WithNumberType(type, [&]<typename T>(T) { MovePiece<T>(piece, denominator); });
    return absl::OkStatus();
  }

  absl::Status Upload(const void* from, void* to, size_t size, const Call&) override {
    std::memcpy(to, from, size);
    return absl::OkStatus();
  }

  absl::Status Download(const void* from, void* to, size_t size, const Call& call) override {
    return Upload(from, to, size, call);
  }
  absl::Status Wait(const Call&) override { return absl::OkStatus(); }
  absl::Status Drain(Deadline) override { return absl::OkStatus(); }
  void Abort() override { mesh_->Abort(); }

 private:
  static absl::Status Guarded(Deadline deadline, absl::FunctionRef<void()> work) {
    const NoBrokenPipe guard;
    try {
      work();
      return absl::OkStatus();
    } catch (const std::exception& error) {
      const bool is_late = std::chrono::steady_clock::now() >= deadline;
      return {is_late ? absl::StatusCode::kDeadlineExceeded : absl::StatusCode::kUnavailable,
              absl::StrCat("Gloo: ", error.what())};
    }
  }

  template <typename Options>
  absl::Status Run(const Call& call, absl::FunctionRef<void(Options&)> collective) {
    if (mesh_->size == 1) return absl::OkStatus();
    return Guarded(call.deadline, [&] {
      mesh_->SetDeadline(call.deadline);
      Options options(mesh_);
      options.setTag(call.tag);
      collective(options);
    });
  }

  Buffer buffer_;
  std::shared_ptr<GlooMesh> mesh_;
};

}  // namespace

std::unique_ptr<Backend> MakeGlooBackend() { return std::make_unique<GlooBackend>(); }

}  // namespace shardfeed
