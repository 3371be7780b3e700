// What programs that move batches ask of the system.
#ifndef SHARDFEED_COMMON_TUNING_H_
#define SHARDFEED_COMMON_TUNING_H_

#include <malloc.h>
#include <sched.h>

namespace shardfeed {

// Keeps this thread, and those that it starts, from preempting whoever wakes them. Where the cores are busy each then
// does several batches' work in a turn. A policy that the user chose stays.
inline void WakeWithoutPreempting() {
  const sched_param none{};
  if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &none);
}

// Blocks of a few megabytes come and go all the time. As mappings of their own, each would be faulted in anew.
inline void KeepFreedPages(int most_idle_bytes) {
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, most_idle_bytes);
}

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_TUNING_H_
