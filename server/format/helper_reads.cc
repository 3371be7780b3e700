#include "server/format/helper_reads.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/status.h"

namespace shardfeed::server {

void HelperReads::Want(const ByteSource& source, ByteSpan bytes, RangeSet& ranges) {
  const uint64_t end = std::min(source.size(), SaturatingAdd(bytes.offset, bytes.size));
  for (uint64_t block = bytes.offset / kHelperBlock; block < DivideRoundingUp(end, kHelperBlock); ++block) {
    if (wanted_blocks_.insert(block).second) ranges.Add(source, {block * kHelperBlock, kHelperBlock});
  }
}

void HelperReads::Send(RangeSet& ranges) {
  Due due = std::chrono::steady_clock::now();
  ranges.Send(due, tickets_);
}

absl::StatusOr<std::string> HelperReads::Read(const ByteSource& source, const HelperRead& read) {
  constexpr uint64_t kRegion = 32 << 20;
  constexpr uint64_t kFirstWindow = 64 << 10;
  constexpr int kMostDoublings = 7;
  constexpr uint64_t kFilesAtOnce = 16;
  const uint64_t offset = read.offsets.empty() ? kSaturated : read.offsets[0];
  if (SaturatingAdd(offset, read.size) > source.size()) return source.PastTheEnd(offset);
  if (!wanted_blocks_.contains(offset / kHelperBlock)) {
    const uint64_t window = kFirstWindow << std::min(misses_[offset / kRegion]++, kMostDoublings);
    RangeSet ranges;
    Want(source, {offset, std::max(read.size, std::min(window, source.prefetch_room() / kFilesAtOnce))}, ranges);
    Send(ranges);
  }
  std::string bytes(read.size, '\0');
  SF_RETURN_IF_ERROR(source.ReadAt(offset, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

void HelperReads::Hint(const ByteSource& source, const HelperRead& hint) {
  RangeSet ranges;
  for (const uint64_t offset : hint.offsets) Want(source, {offset, hint.size}, ranges);
  Send(ranges);
}

}  // namespace shardfeed::server
