#include "server/storage/remote/spare_pages.h"

#include <algorithm>
#include <cstring>

namespace shardfeed::server {

void SparePages::Keep(uint64_t file, uint64_t offset, std::string&& bytes) {
  std::lock_guard lock(mutex_);
  const uint64_t size = bytes.size();
  if (!kept_.try_emplace({file, offset}, std::move(bytes)).second) return;
  oldest_first_.emplace_back(file, offset);
  for (bytes_ += size; bytes_ > limit_; oldest_first_.pop_front()) {
    bytes_ -= kept_.extract(oldest_first_.front()).mapped().size();
  }
}

template <typename Visit>
void SparePages::Split(uint64_t file, ByteSpan span, Visit visit) const {
  std::lock_guard lock(mutex_);
  for (uint64_t at = span.offset, end = 0; at < span.end(); at = end) {
    const auto next = kept_.upper_bound({file, at});
    const auto holder = next == kept_.begin() ? kept_.end() : std::prev(next);
    if (holder != kept_.end() && holder->first.first == file && at - holder->first.second < holder->second.size()) {
      end = std::min(span.end(), holder->first.second + holder->second.size());
      visit(ByteSpan{at, end - at}, &holder->second[at - holder->first.second]);
    } else {
      end = next != kept_.end() && next->first.first == file ? std::min(span.end(), next->first.second) : span.end();
      visit(ByteSpan{at, end - at}, nullptr);
    }
  }
}

void SparePages::Read(uint64_t file, std::vector<ByteRange>& missing) const {
  for (const ByteRange& range : std::exchange(missing, {})) {
    Split(file, {range.offset, range.out.size()}, [&](ByteSpan part, const char* bytes) {
      const std::span<std::byte> out = range.out.subspan(part.offset - range.offset, part.size);
      if (bytes == nullptr) return missing.push_back({part.offset, out});
      std::memcpy(out.data(), bytes, out.size());
    });
  }
}

void SparePages::FindMissing(uint64_t file, std::vector<ByteSpan>& missing) const {
  for (const ByteSpan& span : std::exchange(missing, {})) {
    Split(file, span, [&](ByteSpan part, const char* bytes) {
      if (bytes == nullptr) missing.push_back(part);
    });
  }
}

}  // namespace shardfeed::server
