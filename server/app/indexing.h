#ifndef SHARDFEED_SERVER_APP_INDEXING_H_
#define SHARDFEED_SERVER_APP_INDEXING_H_

#include <filesystem>

#include "server/base/thread_pool.h"
#include "server/catalog/index_store.h"

namespace shardfeed::server {

// All that it takes to open datasets.
struct Indexing {
  // `memory` is the daemon's --memory.
  Indexing(const std::filesystem::path& cache_folder, uint64_t cache_bytes, uint64_t memory);

  FileResources files;
  HelperPool helpers;
  IndexStore store;
  ThreadPool threads;
};

// The user's cache folder for shardfeed; empty if there is none.
std::filesystem::path DefaultCacheFolder();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_APP_INDEXING_H_
