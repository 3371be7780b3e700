#ifndef SHARDFEED_SERVER_DATASET_DATASET_H_
#define SHARDFEED_SERVER_DATASET_DATASET_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/thread_pool.h"
#include "server/dataset/dataset_config.h"
#include "server/dataset/sample_set.h"

namespace shardfeed::server {

// Files that have been checked against a configuration. Thread-safe.
class Dataset {
 public:
  // Indexes the files, in parallel. `config` is valid. Where it names no fields, they are the obvious ones.
  static absl::StatusOr<std::shared_ptr<const Dataset>> Open(DatasetConfig config, IndexStore& store,
                                                             ThreadPool& threads, IndexProgress& progress);

  // With its layout and fields filled in.
  const DatasetConfig& config() const { return config_; }

  const std::vector<Field>& fields() const { return fields_; }
  const std::vector<Attribute>& attributes() const { return attributes_; }
  uint64_t fingerprint() const { return fingerprint_; }
  uint64_t files_version() const { return files_.Version(); }
  uint64_t file_count() const { return file_count_; }
  uint64_t decoded_bytes() const;

  // As for a ByteSource: 0 unless some field is read from a remote file.
  uint64_t prefetch_room() const { return is_remote_ ? resources().network.prefetch_room() : 0; }
  const FileResources& resources() const { return files_.store().resources(); }

  // The stored chunks that have filters to undo, and a count of how often any was decoded.
  uint64_t chunks() const { return chunks_; }
  std::atomic<uint64_t>& chunks_decoded() const { return chunks_decoded_; }

  // An object's file, relative to the folder that holds them all, and its path there.
  absl::string_view FileOf(size_t object) const;
  const std::string& PathOf(size_t object) const { return objects_[object].path; }

  uint64_t longest_source() const { return longest_source_; }

  // An empty `subset` is everything. What `window` leaves out is as configured.
  absl::StatusOr<std::shared_ptr<const SampleSet>> Samples(const std::string& subset, const Window& window) const;

 private:
  friend class DatasetBuilder;

  Dataset(DatasetConfig config, IndexStore& store) : config_(std::move(config)), files_(store, config_.remote) {}

  absl::StatusOr<std::optional<WindowShape>> ResolveWindow(const Window& window) const;

  DatasetConfig config_;
  FileSet files_;
  std::string common_folder_;
  std::vector<Object> objects_;
  std::vector<Field> fields_;
  std::unique_ptr<const Layout> layout_;  // Windows are laid over a layout of rows.
  std::map<std::string, Subset> subsets_;
  std::vector<Attribute> attributes_;
  uint64_t fingerprint_ = 0;
  uint64_t file_count_ = 0;
  uint64_t longest_source_ = 0;
  uint64_t chunks_ = 0;
  bool is_remote_ = false;
  mutable std::atomic<uint64_t> chunks_decoded_ = 0;

  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::string, std::optional<WindowShape>>, std::weak_ptr<const SampleSet>> sample_sets_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_DATASET_DATASET_H_
