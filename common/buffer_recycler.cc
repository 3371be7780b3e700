#include "common/buffer_recycler.h"

#include <mutex>
#include <vector>

namespace shardfeed {

struct BufferRecycler::Shelf {
  std::mutex mutex;
  size_t limit = 0;
  size_t bytes = 0;
  std::vector<std::unique_ptr<Buffer>> idle;
};

BufferRecycler::BufferRecycler(size_t idle_bytes) : shelf_(std::make_shared<Shelf>()) { shelf_->limit = idle_bytes; }

std::shared_ptr<Buffer> BufferRecycler::Take(size_t size) {
  std::unique_ptr<Buffer> buffer;
  if (std::lock_guard lock(shelf_->mutex); !shelf_->idle.empty()) {
    buffer = std::move(shelf_->idle.back());  // The latest is the likeliest to be in the processor's cache.
    shelf_->idle.pop_back();
    shelf_->bytes -= buffer->size();
  }
  if (buffer == nullptr) buffer = std::make_unique<Buffer>();
  buffer->Ensure(size);
  return {buffer.release(), [weak_shelf = std::weak_ptr(shelf_)](Buffer* released) {
            std::unique_ptr<Buffer> returned(released);
            const std::shared_ptr<Shelf> shelf = weak_shelf.lock();
            if (shelf == nullptr) return;
            std::lock_guard lock(shelf->mutex);
            if (!shelf->idle.empty() && shelf->bytes + returned->size() > shelf->limit) return;
            shelf->bytes += returned->size();
            shelf->idle.push_back(std::move(returned));
          }};
}

}  // namespace shardfeed
