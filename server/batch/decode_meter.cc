#include "server/batch/decode_meter.h"

namespace shardfeed::server {

void DecodeMeter::Note(uint64_t unit_hash) {
  constexpr size_t kMostFollowed = 4096;
  std::lock_guard lock(mutex_);
  if ((unit_hash & mask_) != 0) return;
  ++counts_[unit_hash];
  ++decodes_;
  if (counts_.size() <= kMostFollowed) return;
  mask_ = mask_ << 1 | 1;
  std::erase_if(counts_, [this](const auto& entry) {
    const bool dropped = (entry.first & mask_) != 0;
    if (dropped) decodes_ -= entry.second;
    return dropped;
  });
}

double DecodeMeter::DecodesPerUnit() const {
  std::lock_guard lock(mutex_);
  return counts_.empty() ? 0 : static_cast<double>(decodes_) / static_cast<double>(counts_.size());
}

}  // namespace shardfeed::server
