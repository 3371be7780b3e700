#ifndef SHARDFEED_SERVER_DATASET_VERSIONS_H_
#define SHARDFEED_SERVER_DATASET_VERSIONS_H_

#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/dataset/dataset.h"

namespace shardfeed::server {

// The sets of files that one dataset has had, by their fingerprints. It keeps those that are in use, and looks for
// others among the files that are there now. Thread-safe.
class Versions {
 public:
  using Clock = std::chrono::steady_clock;
  using Cancelled = absl::FunctionRef<bool()>;

  // Both outlive it.
  Versions(IndexStore& store, ThreadPool& threads) : store_(store), threads_(threads) {}

  // `config` is as it was declared. It is quick, and comes before the other calls.
  void SetNewest(const DatasetConfig& config, std::shared_ptr<const Dataset> dataset);
  // After a reload, the files of older versions are looked at again before their next use.
  void NoteReload();

  // Null if it can't be had. It may open the dataset many times.
  std::shared_ptr<const Dataset> Find(uint64_t fingerprint, Cancelled cancelled);
  // All that Find can give without a manifest, the newest first.
  std::vector<uint64_t> Candidates(Cancelled cancelled);

  // Drops older versions that nobody has used of late.
  void Trim(Clock::time_point now);

 private:
  struct Kept {
    std::shared_ptr<const Dataset> dataset;
    std::optional<Clock::time_point> last_use;
    bool is_checked = true;
  };

  std::shared_ptr<const Dataset> FindKept(uint64_t fingerprint);
  std::shared_ptr<const Dataset> Open(const Manifest* only, bool with_subsets, Revisions revisions = {});
  void Guess(Clock::time_point asked, std::optional<uint64_t> wanted, Cancelled cancelled);

  IndexStore& store_;
  ThreadPool& threads_;

  std::mutex mutex_;
  DatasetConfig config_;
  std::list<Kept> kept_;  // The newest first.

  std::mutex search_mutex_;  // Held throughout a search, and guards what follows.
  Clock::time_point listed_at_;
  uint64_t listed_version_ = 0;
  std::vector<Manifest> untried_;  // The likeliest last.
  std::map<uint64_t, Manifest> guessed_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_VERSIONS_H_
