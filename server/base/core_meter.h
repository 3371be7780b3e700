#ifndef SHARDFEED_SERVER_BASE_CORE_METER_H_
#define SHARDFEED_SERVER_BASE_CORE_METER_H_

#include <chrono>
#include <mutex>

#include "absl/functional/function_ref.h"

namespace shardfeed::server {

// The processor time that threads spend for one party, and its quota. Thread-safe.
class CoreMeter {
 public:
  using Clock = std::chrono::steady_clock;

  // The thread works for that meter, if there is one, while this lives.
  class Scope {
   public:
    explicit Scope(CoreMeter* meter);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    CoreMeter* const before_;
  };

  // What this thread works for, or null.
  static CoreMeter* Current();
  // Adds what this thread has spent so far, for one whose scope is long.
  static void Settle();

  // 0 for none.
  void SetQuota(double cores);
  void Add(double seconds, Clock::time_point now);
  double seconds() const;

  // Waits while this thread's party is past its quota. False if `is_wanted` has come to say no.
  static bool WaitForQuota(absl::FunctionRef<bool()> is_wanted);

  // Until when further work must wait. That is in the past while the party is within its quota.
  Clock::time_point paid_until() const;

 private:
  mutable std::mutex mutex_;
  double cores_ = 0;
  double seconds_ = 0;
  Clock::time_point paid_until_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_CORE_METER_H_
