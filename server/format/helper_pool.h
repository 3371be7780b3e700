#ifndef SHARDFEED_SERVER_FORMAT_HELPER_POOL_H_
#define SHARDFEED_SERVER_FORMAT_HELPER_POOL_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/format/column.h"
#include "server/format/helper_protocol.h"

namespace shardfeed::server {

struct HelperKind {
  absl::string_view format;   // Whose RunHelper it runs.
  absl::string_view library;  // For errors.
};

// The daemon's own program becomes a helper when this is its only argument, and the socket is its standard input.
std::string HelperArgument(absl::string_view format);

// What a helper calls a file. A URL is made to look like a path, so that a library finds the files beside it.
std::string HelperPath(const std::string& name);

// The processes that run libraries which have one global lock, or can crash or hang on a damaged file. They start when
// needed, have limits on time and memory, and see only the files that they are lent. Thread-safe.
class HelperPool {
 public:
  HelperPool(std::string program, size_t most_helpers);
  ~HelperPool();

  // The body of the helper's kDone. `others` go by ResolveFolders of their HelperPaths. Unless `items` is null, it
  // grows as the helper reports progress. Errors of data loss still need the name of what was being read.
  absl::StatusOr<std::string> Ask(const HelperKind& helper, MessageKind kind, HelperRequest request,
                                  const std::shared_ptr<const ByteSource>& source, const OtherFiles& others,
                                  std::atomic<uint64_t>* items = nullptr);

  // Ends the helpers that have no work, and so frees their memory.
  void StopIdle();

  // How many have been started in all.
  uint64_t started() const;

 private:
  class Process;

  absl::StatusOr<std::unique_ptr<Process>> TakeOrStart(const HelperKind& helper);

  const std::string program_;
  const size_t most_helpers_;
  mutable std::mutex mutex_;
  std::condition_variable freed_;
  std::multimap<absl::string_view, std::unique_ptr<Process>> idle_;  // By format.
  size_t busy_with_local_ = 0;
  size_t busy_with_remote_ = 0;  // These mostly wait, so they have a limit of their own.
  uint64_t started_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_HELPER_POOL_H_
