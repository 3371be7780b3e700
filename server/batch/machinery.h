#ifndef SHARDFEED_SERVER_BATCH_MACHINERY_H_
#define SHARDFEED_SERVER_BATCH_MACHINERY_H_

#include "server/base/memory_budget.h"
#include "server/base/thread_pool.h"
#include "server/batch/block_cache.h"
#include "server/format/helper_pool.h"

namespace shardfeed::server {

// What all streams share.
struct Machinery {
  MemoryBudget& budget;
  BlockCache& cache;
  ThreadPool& threads;
  HelperPool& helpers;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_MACHINERY_H_
