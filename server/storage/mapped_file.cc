#include "server/storage/mapped_file.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <vector>

#include "common/arithmetic.h"
#include "server/base/machine.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace shardfeed::server {
namespace {

// Where a thread goes if the bytes that it is copying from raise SIGBUS.
struct Guard {
  const std::byte* first;
  const std::byte* end;
  sigjmp_buf escape;
};

// A signal's handler has no other way to its context.
constinit thread_local std::atomic<Guard*> guard_of_thread = nullptr;

void OnBusError(int number, siginfo_t* info, void* context) {
  Guard* const guard = guard_of_thread.load();
  if (guard != nullptr && info->si_code > 0 && info->si_addr >= guard->first && info->si_addr < guard->end) {
    // Restored here, since to have the jump do it would cost each copy a system call.
    pthread_sigmask(SIG_SETMASK, &static_cast<ucontext_t*>(context)->uc_sigmask, nullptr);
    siglongjmp(guard->escape, 1);
  }
  signal(number, SIG_DFL);
  raise(number);
}

bool HandleBusErrors() {
  struct sigaction action {};
  action.sa_sigaction = OnBusError;
  action.sa_flags = SA_SIGINFO;
  return sigaction(SIGBUS, &action, nullptr) == 0;
}

// A long row goes past the processor's caches, since an ordinary store would first read the line that it overwrites.
void CopyRow(const std::byte* from, std::span<std::byte> to) {
  size_t done = 0;
#ifdef __x86_64__
  constexpr size_t kLongRow = 8 << 10;
  constexpr size_t kLine = 64;
  constexpr size_t kAhead = 16 * kLine;
  if (to.size() >= kLongRow) {
    done = -reinterpret_cast<uintptr_t>(to.data()) % kLine;
    std::copy_n(from, done, to.data());
    for (; done + kLine <= to.size(); done += kLine) {
      if (done + kAhead < to.size()) __builtin_prefetch(from + done + kAhead);
      for (size_t at = done; at < done + kLine; at += sizeof(__m128i)) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(&to[at]),
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
      }
    }
    _mm_sfence();
  }
#endif
  std::copy(from + done, from + to.size(), to.data() + done);
}

// Each row lies on a page of its own, which the processor does not foresee.
[[gnu::noinline]] void CopyRows(const std::byte* file, std::span<const ByteRange> ranges) {
  constexpr size_t kRowsAhead = 4;
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (i + kRowsAhead < ranges.size()) __builtin_prefetch(file + ranges[i + kRowsAhead].offset);
    CopyRow(file + ranges[i].offset, ranges[i].out);
  }
}

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::Map(int descriptor, uint64_t size) {
  static const bool is_guarded = HandleBusErrors();
  void* const start = is_guarded ? mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0) : MAP_FAILED;
  if (start == MAP_FAILED) return nullptr;
  return std::shared_ptr<const MappedFile>(new MappedFile(static_cast<const std::byte*>(start), size));
}

MappedFile::~MappedFile() { munmap(const_cast<std::byte*>(start_), size_); }

bool MappedFile::Copy(std::span<const ByteRange> ranges) const {
  for (const ByteRange& range : ranges) {
    if (SaturatingAdd(range.offset, range.out.size()) > size_) return false;
  }
  Guard guard;
  guard.first = start_;
  guard.end = start_ + size_;
  if (sigsetjmp(guard.escape, 0) != 0) {
    guard_of_thread = nullptr;
    return false;
  }
  guard_of_thread = &guard;
  CopyRows(start_, ranges);
  guard_of_thread = nullptr;
  return true;
}

uint64_t MappingPool::RoomFor(uint64_t memory) {
  rlimit space{};
  getrlimit(RLIMIT_AS, &space);
  return space.rlim_cur == RLIM_INFINITY ? std::min(SaturatingMultiply(memory, 16), UsableMemory()) : 0;
}

std::shared_ptr<const MappedFile> MappingPool::Use(const Descriptor& descriptor, uint64_t size, Clock::time_point now) {
  constexpr size_t kMostFiles = 16384;  // A quarter of the mappings that Linux allows a process.
  constexpr std::chrono::minutes kIdle(1);
  std::vector<Entry> idle;  // Unmapped after the lock is released.
  std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(descriptor.get()); found != entries_.end()) {
    found->second.used = now;
    return found->second.file;
  }
  const auto fits = [&] { return size <= room_ && entries_.size() < kMostFiles; };
  if (!fits() && now >= next_sweep_) {
    next_sweep_ = now + std::chrono::seconds(1);
    std::erase_if(entries_, [&](const auto& each) {
      const bool is_idle = now - each.second.used >= kIdle;
      if (is_idle) room_ += idle.emplace_back(each.second).file->size();
      return is_idle;
    });
  }
  std::shared_ptr<const MappedFile> file = fits() ? MappedFile::Map(descriptor.get(), size) : nullptr;
  if (file == nullptr) return nullptr;
  room_ -= size;
  entries_[descriptor.get()] = {file, now};
  return file;
}

void MappingPool::Erase(const Descriptor& descriptor) {
  std::unique_lock lock(mutex_);
  const auto entry = entries_.extract(descriptor.get());
  if (entry) room_ += entry.mapped().file->size();
  lock.unlock();
}

}  // namespace shardfeed::server
