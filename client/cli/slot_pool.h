#ifndef SHARDFEED_CLIENT_CLI_SLOT_POOL_H_
#define SHARDFEED_CLIENT_CLI_SLOT_POOL_H_

#include <cstdint>

#include "client/transport/raw_batch.h"

namespace shardfeed {

// Gives slots of shared memory, and makes more as they are needed. A trainer may hold `most_held`. Thread-safe.
Allocator SharedAllocator(uint64_t most_held);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_CLI_SLOT_POOL_H_
