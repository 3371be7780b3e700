#ifndef SHARDFEED_COMMON_BUFFER_RECYCLER_H_
#define SHARDFEED_COMMON_BUFFER_RECYCLER_H_

#include <cstddef>
#include <memory>

#include "common/buffer.h"

namespace shardfeed {

// Hands out buffers and takes them back for reuse, so that a steady stream faults in no new pages. Thread-safe.
class BufferRecycler {
 public:
  // Keeps idle buffers up to `idle_bytes` in all, and always at least one.
  explicit BufferRecycler(size_t idle_bytes);

  // A buffer of at least `size` bytes. It may outlive the recycler.
  std::shared_ptr<Buffer> Take(size_t size);

 private:
  struct Shelf;
  std::shared_ptr<Shelf> shelf_;
};

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_BUFFER_RECYCLER_H_
