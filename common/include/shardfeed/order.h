// The choices that decide which samples a rank gets. docs/order.md has the details.
#ifndef SHARDFEED_ORDER_H_
#define SHARDFEED_ORDER_H_

#include <cstdint>

namespace shardfeed {

enum class Shuffle : uint8_t {
  kNone,    // Stored order.
  kGlobal,  // Any sample may follow any other. Slow when samples share chunks and the data outgrows the cache.
  kBlock,   // Blocks of neighbouring samples are permuted, then mixed in pools that fit in memory.
  kShard,   // The same within a few files at a time, for files that can be read only from their start.
};

// What becomes of an epoch's last, partial step.
enum class Tail : uint8_t {
  kPad,     // Repeated samples even the ranks. They come last in a batch, and are not counted as valid.
  kDrop,    // The step is left out.
  kUneven,  // Nothing is added or dropped, so some ranks may get a batch fewer.
};

// When a run takes up files that its dataset has gained. docs/long-runs.md has the details of this and the next.
enum class NewFiles : uint8_t { kNever, kNextEpoch };

// What becomes of a run whose version is gone, or whose state has other settings.
enum class OnChange : uint8_t { kRefuse, kNextEpoch };

}  // namespace shardfeed

#endif  // SHARDFEED_ORDER_H_
