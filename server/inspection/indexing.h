#ifndef SHARDFEED_SERVER_INSPECTION_INDEXING_H_
#define SHARDFEED_SERVER_INSPECTION_INDEXING_H_

#include <filesystem>
#include <memory>

#include "server/base/thread_pool.h"
#include "server/config/settings.h"
#include "server/format/index_store.h"
#include "server/transform/encoder.h"

namespace shardfeed::server {

// All that it takes to open datasets.
struct Indexing {
  explicit Indexing(const ServerSettings& settings);

  FileResources files;
  HelperPool helpers;
  IndexStore store;
  ThreadPool threads;
  std::unique_ptr<Encoders> encoders;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_INSPECTION_INDEXING_H_
