#ifndef SHARDFEED_SERVER_CATALOG_CATALOG_H_
#define SHARDFEED_SERVER_CATALOG_CATALOG_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/catalog/dataset.h"

namespace shardfeed::server {

// The daemon's datasets by name. Each is opened in the background, and fails or is served on its own. Thread-safe.
class Catalog {
 public:
  struct Listing {
    std::string name;
    std::optional<absl::StatusOr<std::shared_ptr<const Dataset>>> result;  // Nothing while it is being indexed.
    uint64_t files = 0;
    uint64_t files_done = 0;

    std::string progress;
  };

  Catalog(const std::vector<DatasetConfig>& configs, IndexStore& store, ThreadPool& threads);

  // Waits for the indexing to end.
  ~Catalog();

  // Waits while the dataset is being indexed, unless `cancelled` comes to return true. Errors name the dataset.
  absl::StatusOr<std::shared_ptr<const Dataset>> Find(const std::string& name,
                                                      absl::FunctionRef<bool()> cancelled) const;

  std::vector<Listing> List() const;

  const FileResources& resources() const { return store_.resources(); }

  // Whether every dataset has been opened or has failed, after waiting at most `timeout` for that.
  bool WaitUntilSettled(std::chrono::milliseconds timeout) const;

 private:
  struct Slot {
    std::string name;
    IndexProgress progress;
    std::optional<absl::StatusOr<std::shared_ptr<const Dataset>>> result;
    std::thread opener;
  };

  IndexStore& store_;
  mutable std::mutex mutex_;
  mutable std::condition_variable settled_;
  std::list<Slot> slots_;
  size_t opening_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CATALOG_CATALOG_H_
