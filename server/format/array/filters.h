// The filters that the daemon undoes itself.
#ifndef SHARDFEED_SERVER_FORMAT_ARRAY_FILTERS_H_
#define SHARDFEED_SERVER_FORMAT_ARRAY_FILTERS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "common/buffer.h"
#include "server/format/array/array_index.h"

namespace shardfeed::server {

// As registered with The HDF Group.
enum FilterId : uint32_t {
  kGzipFilter = 1,
  kShuffleFilter = 2,
  kFletcher32Filter = 3,
  kSzipFilter = 4,
  kLzfFilter = 32000,
  kBloscFilter = 32001,
  kLz4Filter = 32004,
  kZstdFilter = 32015,
};

bool IsFastFilter(uint32_t id);

// "gzip", or "bitshuffle (filter 32008)" for those that need a plug-in.
std::string FilterName(const Filter& filter);

// Holds what decoding needs between chunks. One thread at a time.
class ChunkDecoder {
 public:
  // Fills `out` exactly, or fails with the cause. Whatever `stored` holds, it allocates at most about twice out.size().
  absl::Status Decode(std::span<const Filter> filters, uint32_t skipped_filters, std::span<const std::byte> stored,
                      std::span<std::byte> out);

 private:
  Buffer stages_[2];
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ARRAY_FILTERS_H_
