// The choices that decide which samples a rank gets. docs/order.md has the details.
#ifndef SHARDFEED_ORDER_H_
#define SHARDFEED_ORDER_H_

#include <cstdint>

namespace shardfeed {

enum class Shuffle : uint8_t {
  kNone,    // Stored order.
  kGlobal,  // Any sample may follow any other. Slow when samples share chunks and the data outgrows the cache.
  kBlock,   // Blocks of neighbouring samples are permuted, then mixed in pools that fit in memory.
};

// What becomes of an epoch's last, partial step.
enum class Tail : uint8_t {
  kPad,     // Repeated samples even the ranks. They come last in a batch, and are not counted as valid.
  kDrop,    // The step is left out.
  kUneven,  // Nothing is added or dropped, so some ranks may get a batch fewer.
};

}  // namespace shardfeed

#endif  // SHARDFEED_ORDER_H_
