#ifndef SHARDFEED_SERVER_STORAGE_LOCAL_FILE_H_
#define SHARDFEED_SERVER_STORAGE_LOCAL_FILE_H_

#include <ctime>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/storage/byte_source.h"
#include "server/storage/descriptor_pool.h"

namespace shardfeed::server {

// The version that a regular file has now. `path` is absolute, and `pool` outlives the source.
absl::StatusOr<std::shared_ptr<const ByteSource>> OpenLocalFile(const std::string& path, DescriptorPool& pool);

// `how` is "changed" or "was removed".
absl::Status LocalFileChanged(const std::string& path, absl::string_view how);

inline int64_t NanosecondsOf(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_LOCAL_FILE_H_
