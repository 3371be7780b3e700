#ifndef SHARDFEED_SERVER_FORMAT_ARRAY_HELPER_POOL_H_
#define SHARDFEED_SERVER_FORMAT_ARRAY_HELPER_POOL_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/format/array/helper_protocol.h"
#include "server/format/indexed_file.h"

namespace shardfeed::server {

// The processes that run libhdf5, which has one global lock and can crash or hang on a damaged file. They start when
// needed, have limits on time and memory, and see only the files that they are lent. Thread-safe.
class HelperPool {
 public:
  // `program` becomes a helper when given kHelperArgument.
  HelperPool(std::string program, size_t most_helpers);
  ~HelperPool();

  // Errors name the file. Unless `items` is null, it grows by the objects and chunks found while the work goes on.
  absl::StatusOr<FileIndex> Index(const std::shared_ptr<const ByteSource>& source,
                                  std::atomic<uint64_t>* items = nullptr);

  // For arrays whose storage is kHelper. Errors name the array.
  absl::StatusOr<std::string> ReadElements(const ArrayRef& ref, const std::vector<Runs>& selection, uint64_t size);
  absl::StatusOr<std::vector<std::string>> ReadHeapValues(const ArrayRef& ref, const Member& member,
                                                          const std::vector<uint64_t>& places);

  // Ends the helpers that have no work, and so frees their memory.
  void StopIdle();

  // How many have been started in all.
  uint64_t started() const;

  // Differs whenever the filter plug-ins that a helper would find might. For cache keys.
  static std::string PlugInVersion();

 private:
  class Process;

  absl::StatusOr<std::string> Read(const ArrayRef& ref, MessageKind kind, HelperRequest request);
  absl::StatusOr<std::string> Ask(MessageKind kind, HelperRequest request,
                                  const std::shared_ptr<const ByteSource>& source, const OtherFiles& others,
                                  std::atomic<uint64_t>* items = nullptr);

  const std::string program_;
  const size_t most_helpers_;
  mutable std::mutex mutex_;
  std::condition_variable freed_;
  std::vector<std::unique_ptr<Process>> idle_;
  size_t busy_with_local_ = 0;
  size_t busy_with_remote_ = 0;  // These mostly wait, so they have a limit of their own.
  uint64_t started_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ARRAY_HELPER_POOL_H_
