#ifndef SHARDFEED_SERVER_DATASET_DATASET_H_
#define SHARDFEED_SERVER_DATASET_DATASET_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/memo.h"
#include "server/base/thread_pool.h"
#include "server/dataset/dataset_config.h"
#include "server/dataset/field/field_tables.h"
#include "server/dataset/file_choice.h"
#include "server/dataset/sample_set.h"
#include "server/plan/draws.h"

namespace shardfeed::server {

// What a filter keeps of some samples.
struct Sieved {
  std::shared_ptr<const SampleSet> kept;
  uint64_t left_out = 0;
  uint64_t bad = 0;  // Those of them whose lengths can't be read, and a hash of their ids.
  uint64_t bad_hash = 0;
};

// Files that have been checked against a configuration. Thread-safe.
class Dataset {
 public:
  // Indexes the files, in parallel. `config` is valid. Where it names no fields, they are the obvious ones. `store` and
  // `threads` outlive it. Null if a scan takes just what the earlier one did.
  static absl::StatusOr<std::shared_ptr<const Dataset>> Open(DatasetConfig config, IndexStore& store,
                                                             ThreadPool& threads, IndexProgress& progress,
                                                             const FileChoice& choice = {});

  // With its layout and fields filled in.
  const DatasetConfig& config() const { return config_; }

  const std::vector<Field>& fields() const { return fields_; }
  // Whether conventions = false would give it others, or other rows of them.
  bool has_meant_fields() const { return has_meant_fields_; }

  // A column that no configuration names, and that can't be served. It stops only the requests that ask for it.
  struct Withheld {
    std::string name;
    absl::Status fault;
    bool is_implied;  // A request that names no fields asks for it too.
  };
  const std::vector<Withheld>& withheld() const { return withheld_; }

  // Null if there is none.
  const Field* FieldNamed(const std::string& name) const;
  // The same, with an error that does not name the dataset.
  absl::StatusOr<const Field*> FindField(const std::string& name) const;

  // For one of its fields that has_lengths. The first call may read all of the field.
  absl::StatusOr<const ValueLengths*> LengthsOf(const Field& field) const;

  const std::vector<Attribute>& attributes() const { return attributes_; }
  uint64_t fingerprint() const { return fingerprint_; }
  uint64_t files_version() const { return files_.Version(); }
  Revisions revisions() const { return files_.system().revisions(); }
  bool IsUnchanged() const { return files_.IsUnchanged(); }
  // The files of each set of patterns, in natural order.
  const std::vector<std::vector<const Shard*>>& listings() const { return listings_; }
  // Its files that have malformed lines left out, and how many those are in all.
  const std::vector<const Shard*>& files_with_bad_lines() const { return files_with_bad_lines_; }
  uint64_t lines_left_out() const { return lines_left_out_; }
  uint64_t object_count() const { return objects_.size(); }
  uint64_t file_count() const { return file_count_; }
  uint64_t decoded_bytes() const;

  // As for a ByteSource: 0 unless some field is read from a remote file.
  uint64_t prefetch_room() const { return is_remote_ ? resources().network.prefetch_room() : 0; }
  const FileResources& resources() const { return files_.store().resources(); }

  // Whether some file is read from an expanded copy.
  bool has_copies() const { return has_copies_; }

  // The places among `samples` at which files start, within `places`, and the end of those last.
  std::vector<uint64_t> FileStarts(const SampleSet& samples, IdRange places) const;

  // The size of the file that has a sample, once it is expanded.
  uint64_t FileBytesAt(const SampleSet& samples, uint64_t place) const;

  // The stored chunks that have filters to undo, and a count of how often any was decoded.
  uint64_t chunks() const { return chunks_; }
  std::atomic<uint64_t>& chunks_decoded() const { return chunks_decoded_; }

  // An object's file, relative to the folder that holds them all, and its path there.
  absl::string_view FileOf(size_t object) const;
  const std::string& PathOf(size_t object) const { return objects_[object].path; }
  absl::string_view PathOf(const SampleLocation& place) const;  // Or in a folder of files, the sample's own.
  const Shard& ShardOf(size_t object) const { return *objects_[object].file; }

  // Its file relative to the fixed part of a pattern, which does not move as files are added. For a dataset with a
  // share.
  absl::string_view StableNameOf(size_t object) const;
  const std::vector<std::string>& fixed_folders() const { return fixed_folders_; }
  uint64_t longest_source() const { return longest_source_; }

  // An empty `subset` is everything. What `window` leaves out is as configured.
  absl::StatusOr<std::shared_ptr<const SampleSet>> Samples(const std::string& subset, const Window& window,
                                                           const std::string& where = "") const;

  // What requests have had worked out.
  struct Memos {
    Memo<Sieved> sievings;
    Memo<IdSet> subsets;
    Memo<Table<uint64_t>> statistics;
    Memo<Table<uint64_t>> token_counts;
    Memo<std::shared_ptr<const Weights>> weights;
  };
  Memos& memos() const { return memos_; }
  // From the cache folder if it is there. A dataset keeps only a few of each `kind`.
  absl::StatusOr<Table<uint64_t>> CachedTable(absl::string_view kind, uint64_t key,
                                              absl::FunctionRef<absl::Status(TableWriter<uint64_t>&)> fill) const;
  // For work that reads it: its stores' pool, or the one that it was opened with if it is local.
  ThreadPool& threads() const { return *pool_.threads; }
  size_t pool() const { return pool_.number; }
  CacheFolder& cache() const { return files_.store().cache(); }

 private:
  friend class DatasetBuilder;

  struct LazyLengths {
    std::mutex mutex;
    std::optional<ValueLengths> lengths;
  };

  Dataset(DatasetConfig config, IndexStore& store, ThreadPool& threads)
      : config_(std::move(config)), files_(store, config_.remote), pool_{0, &threads} {}

  absl::StatusOr<std::optional<WindowShape>> ResolveWindow(const Window& window) const;
  absl::StatusOr<std::shared_ptr<const SampleSet>> StoredSamples(const std::string& subset,
                                                                 const std::optional<WindowShape>& shape) const;
  std::shared_ptr<const SampleSet> Narrow(const SampleSet& samples, const IdSet& kept) const;

  DatasetConfig config_;
  FileSet files_;
  StoreThreads::Pool pool_;
  std::string common_folder_;
  std::vector<std::string> fixed_folders_;
  std::vector<std::vector<const Shard*>> listings_;
  std::vector<const Shard*> files_with_bad_lines_;
  uint64_t lines_left_out_ = 0;
  std::vector<Object> objects_;
  std::vector<Field> fields_;
  std::unordered_map<std::string, size_t> field_places_;
  std::vector<Withheld> withheld_;
  std::unique_ptr<const Layout> layout_;  // Windows are laid over a layout of rows.
  Table<uint64_t> after_gaps_;            // The rows that follow a gap in time.
  bool has_meant_fields_ = false;
  std::map<std::string, Subset> subsets_;
  std::vector<Attribute> attributes_;
  uint64_t fingerprint_ = 0;
  uint64_t file_count_ = 0;
  uint64_t longest_source_ = 0;
  uint64_t chunks_ = 0;
  bool is_remote_ = false;
  bool has_copies_ = false;
  mutable std::atomic<uint64_t> chunks_decoded_ = 0;

  mutable std::mutex mutex_;
  mutable std::map<const Field*, LazyLengths> lengths_;
  mutable Memos memos_;
  mutable std::map<std::pair<std::string, std::optional<WindowShape>>, std::weak_ptr<const SampleSet>> sample_sets_;
  mutable std::map<std::pair<uint64_t, uint64_t>, std::weak_ptr<const SampleSet>> narrowed_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_DATASET_H_
