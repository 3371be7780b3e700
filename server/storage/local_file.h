#ifndef SHARDFEED_SERVER_STORAGE_LOCAL_FILE_H_
#define SHARDFEED_SERVER_STORAGE_LOCAL_FILE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/storage/descriptor_pool.h"
#include "server/storage/source.h"

namespace shardfeed::server {

// The version that a regular file has now. `path` is absolute, and `pool` outlives the source.
absl::StatusOr<std::shared_ptr<const Source>> OpenLocalFile(const std::string& path, DescriptorPool& pool);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_LOCAL_FILE_H_
