#ifndef SHARDFEED_SERVER_VIEW_CATALOG_H_
#define SHARDFEED_SERVER_VIEW_CATALOG_H_

#include <chrono>
#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/dataset/caller.h"
#include "server/dataset/dataset.h"
#include "server/dataset/versions.h"
#include "server/view/selection.h"

namespace shardfeed::server {

// Which version a request wants. By default the newest.
struct VersionQuery {
  std::vector<uint64_t> versions;       // By source. It is an error if one is gone.
  std::optional<uint64_t> fingerprint;  // Or a state's. If that is gone the newest stands in, and the state is refused.
  bool is_gone = false;                 // Set by Select,
  std::string way_out;                  // with a further one to end the error, if its stores have any.
};

// The daemon's datasets by name. Each is opened in the background, and fails or is served on its own. One that is
// opened again is served as it was until that has worked. Thread-safe.
class Catalog {
 public:
  struct Listing {
    std::string name;
    std::optional<absl::StatusOr<std::shared_ptr<const Dataset>>> result;  // Nothing while it is first being indexed.
    absl::Status reopening;  // Why an older version is still served, if one is.
    std::vector<std::string> warnings;
    uint64_t revision = 0;  // Changes with those three.
    uint64_t files_left_out = 0;
    bool is_opening = false;
    uint64_t files = 0;
    uint64_t files_done = 0;
    uint64_t names_listed = 0;
    std::string progress;
  };

  // Which datasets to open again, beside those whose settings have changed.
  enum class Reopen : uint8_t { kFailed, kAll };

  Catalog(const std::vector<DatasetConfig>& configs, IndexStore& store, ThreadPool& threads,
          const Encoders* encoders = nullptr);

  // Waits for the indexing to end.
  ~Catalog();

  void Apply(const std::vector<DatasetConfig>& configs, Reopen reopen);
  // Call it often. It starts the rescans that are due, and drops versions that are no longer used.
  void Maintain();

  // Waits while the dataset is being indexed, unless `cancelled` comes to return true. Errors name the dataset.
  absl::StatusOr<std::shared_ptr<const Dataset>> Find(const std::string& name, absl::FunctionRef<bool()> cancelled,
                                                      const Caller& caller = {}) const;

  // The same for a dataset or a mixture, through a view. `cancelled` gets the dataset that is being waited for.
  absl::StatusOr<Selection> Select(const std::string& name, const View& view, const Batching& batching,
                                   const Caller& caller, absl::FunctionRef<bool(const std::string&)> cancelled,
                                   VersionQuery* query = nullptr) const;
  // Call it for each stream, so that its states can be resumed. Returns what its client should be told.
  std::vector<std::string> NoteUse(const Selection& selection, const std::string& subset) const;

  // Mixtures have no files, so they are apart from the others.
  std::vector<Listing> List() const;
  std::vector<std::string> MixtureNames() const;
  uint64_t texts_encoded() const { return encoders_ == nullptr ? 0 : encoders_->texts_encoded(); }
  const FileResources& resources() const { return store_.resources(); }

  // Whether every dataset has been opened or has failed, after waiting at most `timeout` for that.
  bool WaitUntilSettled(std::chrono::milliseconds timeout) const;

 private:
  struct Slot {
    DatasetConfig config;
    DatasetConfig served_config;
    Listing listing;
    std::shared_ptr<IndexProgress> progress;  // Of the opening that counts.
    bool opens_again = false;
    std::shared_ptr<Versions> versions;
    std::shared_ptr<const Scan> scan;  // The last.
    std::chrono::steady_clock::time_point settled_at;
    std::optional<uint64_t> first_fingerprint;  // If it has a fraction: as this daemon, or the one before, found it.
  };

  struct Opener {
    std::thread thread;
    bool is_done = false;
  };

  void Open(const std::shared_ptr<Slot>& slot, bool is_rescan = false);
  void JoinOpeners();
  absl::Status ChooseVersions(Selection::Datasets& datasets, bool is_mixture, VersionQuery& query,
                              absl::FunctionRef<bool(const std::string&)> cancelled) const;
  static std::vector<std::string> WarningsOn(const Slot& slot, const Dataset& dataset, const std::string* subset);
  void Settle(Slot& slot, absl::StatusOr<std::shared_ptr<const Dataset>>& opened);
  std::shared_ptr<Slot> SlotOf(const std::string& name) const;
  bool IsSettled() const;

  IndexStore& store_;
  ThreadPool& threads_;
  const Encoders* const encoders_;
  mutable std::mutex mutex_;
  mutable std::condition_variable settled_;
  std::vector<std::shared_ptr<Slot>> slots_;
  std::map<std::string, DatasetConfig> mixtures_;
  std::list<Opener> openers_;
  uint64_t revision_ = 0;
};

absl::Status CheckAllowed(const Caller& caller, const std::string& name);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_VIEW_CATALOG_H_
