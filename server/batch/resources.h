#ifndef SHARDFEED_SERVER_BATCH_RESOURCES_H_
#define SHARDFEED_SERVER_BATCH_RESOURCES_H_

#include "server/base/memory_budget.h"
#include "server/base/thread_pool.h"
#include "server/batch/unit_cache.h"
#include "server/format/helper_pool.h"

namespace shardfeed::server {

// What all streams share.
struct Resources {
  MemoryBudget& budget;
  UnitCache& cache;
  ThreadPool& threads;
  HelperPool& helpers;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_RESOURCES_H_
