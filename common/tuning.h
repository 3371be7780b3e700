// What programs that move batches ask of the system.
#ifndef SHARDFEED_COMMON_TUNING_H_
#define SHARDFEED_COMMON_TUNING_H_

#include <malloc.h>
#include <sched.h>

#include "absl/synchronization/mutex.h"

namespace shardfeed {

// Keeps this thread, and those that it starts, from preempting whoever wakes them. Where the cores are busy each then
// does several batches' work in a turn. A policy that the user chose stays.
inline void WakeWithoutPreempting() {
  const sched_param none{};
  if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &none);
}

// For a whole program, which a library may not decide.
inline void TuneForGrpc(int most_idle_bytes) {
  // Blocks of a few megabytes come and go all the time. Given back to the kernel, each would be faulted in anew.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, most_idle_bytes);
  // Debian's Abseil enters each of gRPC's locks in a graph, under one global lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_TUNING_H_
