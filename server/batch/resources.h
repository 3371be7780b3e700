#ifndef SHARDFEED_SERVER_BATCH_RESOURCES_H_
#define SHARDFEED_SERVER_BATCH_RESOURCES_H_

#include <algorithm>

#include "server/base/memory_budget.h"
#include "server/base/thread_pool.h"
#include "server/batch/unit_cache.h"
#include "server/format/helper_pool.h"
#include "server/view/selection.h"

namespace shardfeed::server {

// What all streams share.
struct Resources {
  MemoryBudget& budget;
  UnitCache& cache;
  ThreadPool& threads;
  HelperPool& helpers;

  // The same, with the threads that may wait for the dataset's stores, if it has any.
  Resources For(const Dataset& dataset) const {
    return {budget, cache, dataset.pool() == 0 ? threads : dataset.threads(), helpers};
  }

  // For work that reads any of several.
  Resources For(const Selection& selection) const {
    const auto pool_of = [](const Selection::Source& source) { return source.view->dataset().pool(); };
    return For(std::ranges::max_element(selection.sources, {}, pool_of)->view->dataset());
  }
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_RESOURCES_H_
