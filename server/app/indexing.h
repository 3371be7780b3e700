#ifndef SHARDFEED_SERVER_APP_INDEXING_H_
#define SHARDFEED_SERVER_APP_INDEXING_H_

#include <filesystem>

#include "server/app/settings.h"
#include "server/base/thread_pool.h"
#include "server/format/index_store.h"

namespace shardfeed::server {

// All that it takes to open datasets.
struct Indexing {
  explicit Indexing(const ServerSettings& settings);

  FileResources files;
  HelperPool helpers;
  IndexStore store;
  ThreadPool threads;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_APP_INDEXING_H_
