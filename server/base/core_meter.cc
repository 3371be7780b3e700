#include "server/base/core_meter.h"

#include <algorithm>
#include <ctime>
#include <thread>
#include <utility>

namespace shardfeed::server {
namespace {

// What a party that has been idle may spend at once, as seconds of its quota.
constexpr std::chrono::milliseconds kBurst(500);

thread_local CoreMeter* current_meter = nullptr;
thread_local double settled_seconds = 0;

void SwitchMeter(CoreMeter* meter) {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  const double spent = static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
  const double added = spent - std::exchange(settled_seconds, spent);
  if (CoreMeter* const before = std::exchange(current_meter, meter)) before->Add(added, CoreMeter::Clock::now());
}

}  // namespace

CoreMeter::Scope::Scope(CoreMeter* meter) : before_(current_meter) {
  if (meter != before_) SwitchMeter(meter);
}

CoreMeter::Scope::~Scope() {
  if (current_meter != before_) SwitchMeter(before_);
}

CoreMeter* CoreMeter::Current() { return current_meter; }

void CoreMeter::Settle() {
  if (current_meter != nullptr) SwitchMeter(current_meter);
}

bool CoreMeter::WaitForQuota(absl::FunctionRef<bool()> is_wanted) {
  if (current_meter == nullptr) return true;
  Settle();
  for (Clock::time_point now = Clock::now(); current_meter->paid_until() > now; now = Clock::now()) {
    if (!is_wanted()) return false;
    std::this_thread::sleep_until(std::min(current_meter->paid_until(), now + std::chrono::milliseconds(100)));
  }
  return true;
}

void CoreMeter::SetQuota(double cores) {
  std::lock_guard lock(mutex_);
  if (std::exchange(cores_, cores) != cores) paid_until_ = {};
}

void CoreMeter::Add(double seconds, Clock::time_point now) {
  std::lock_guard lock(mutex_);
  seconds_ += seconds;
  if (cores_ == 0) return;
  paid_until_ = std::max(paid_until_, now - kBurst) +
                std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds / cores_));
}

double CoreMeter::seconds() const {
  std::lock_guard lock(mutex_);
  return seconds_;
}

CoreMeter::Clock::time_point CoreMeter::paid_until() const {
  std::lock_guard lock(mutex_);
  return paid_until_;
}

}  // namespace shardfeed::server
