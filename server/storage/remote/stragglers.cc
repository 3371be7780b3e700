#include "server/storage/remote/stragglers.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace shardfeed::server {
namespace {

constexpr size_t kRemembered = 64;
constexpr size_t kFewestPeers = 8;
constexpr int kTimesThePeers = 4;
constexpr std::chrono::milliseconds kShortestWait(200);
constexpr std::chrono::seconds kWaitWithoutPeers(2);

// Twins may cost a twentieth of what has been fetched, and this much to begin with. A request counts as 64 KiB or more.
constexpr uint64_t kShare = 20;
constexpr uint64_t kAllowance = 4 << 20;
constexpr uint64_t kMostSaved = 64 << 20;
// So that a request that has stalled gets its twin, even after merely slow ones have spent all that.
constexpr std::chrono::seconds kWaitForFurtherAllowance(5);

uint64_t Cost(uint64_t bytes) { return std::max<uint64_t>(bytes, 64 << 10); }
int SizeClass(uint64_t bytes) { return static_cast<int>(std::bit_width(Cost(bytes) - 1) + 1) / 2; }

}  // namespace

void Stragglers::NoteAnswer(uint64_t bytes, Duration took) {
  std::lock_guard lock(mutex_);
  std::deque<Duration>& peers = recent_[SizeClass(bytes)];
  peers.push_back(took);
  if (peers.size() > kRemembered) peers.pop_front();
  earned_ = std::min(earned_ + Cost(bytes) / kShare, spent_ + kMostSaved);
}

bool Stragglers::TakeTwin(uint64_t bytes, Duration elapsed, bool has_answer) {
  if (elapsed < kShortestWait) return false;
  std::lock_guard lock(mutex_);
  const std::deque<Duration>& recent = recent_[SizeClass(bytes)];
  std::vector<Duration> peers(recent.begin(), recent.end());
  std::sort(peers.begin(), peers.end());
  const bool is_slow = peers.size() < kFewestPeers ? !has_answer && elapsed > kWaitWithoutPeers
                                                   : elapsed > kTimesThePeers * peers[peers.size() * 3 / 4];
  const uint64_t allowance = kAllowance * (1 + elapsed / kWaitForFurtherAllowance);
  if (!is_slow || spent_ + Cost(bytes) > earned_ + allowance) return false;
  spent_ += Cost(bytes);
  return true;
}

}  // namespace shardfeed::server
