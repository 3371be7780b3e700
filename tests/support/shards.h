#ifndef SHARDFEED_TESTS_SUPPORT_SHARDS_H_
#define SHARDFEED_TESTS_SUPPORT_SHARDS_H_

#include <memory>
#include <string>

#include "server/format/index_store.h"
#include "tests/support/memory_source.h"

namespace shardfeed::server {

// Opens files that are in memory, with no cache folder and no helpers.
class MemoryShards {
 public:
  explicit MemoryShards(FormatOptions options = {}) : options_(std::move(options)) {}

  Opening Prepare(std::string bytes) { return Prepare(std::make_shared<MemorySource>(std::move(bytes))); }
  Opening Prepare(std::shared_ptr<const ByteSource> source) { return store_.Prepare(std::move(source), options_); }

 private:
  const FormatOptions options_;
  FileResources files_{8, "", 0, 0};
  HelperPool helpers_{"", 0};
  IndexStore store_{"", helpers_, files_};
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_TESTS_SUPPORT_SHARDS_H_
