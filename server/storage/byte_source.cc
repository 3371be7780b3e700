#include "server/storage/byte_source.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/buffer.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {

absl::Status ByteSource::Await(ByteSpan bytes) const { return ReadAt(bytes.offset, Buffer(bytes.size).span()); }

absl::StatusOr<std::string> ByteSource::ReadHead(uint64_t size) const {
  std::string head(std::min(size, this->size()), '\0');
  SF_RETURN_IF_ERROR(ReadAt(0, std::as_writable_bytes(std::span(head))));
  return head;
}

absl::Status ByteSource::PastTheEnd(uint64_t offset) const {
  return DataLoss(Printable(name()), ": the file is truncated or damaged: it has data at byte ", FormatCount(offset),
                  " that runs past its end; restore it from a good copy");
}

absl::Status ByteSource::CheckWithin(std::span<const ByteRange> ranges) const {
  for (const ByteRange& range : ranges) {
    if (SaturatingAdd(range.offset, range.out.size()) > size()) return PastTheEnd(range.offset);
  }
  return absl::OkStatus();
}

void AppendRange(const ByteRange& range, std::vector<ByteRange>& ranges) {
  if (!ranges.empty()) {
    ByteRange& last = ranges.back();
    if (last.offset + last.out.size() == range.offset && last.out.data() + last.out.size() == range.out.data()) {
      last.out = {last.out.data(), last.out.size() + range.out.size()};
      return;
    }
  }
  ranges.push_back(range);
}

}  // namespace shardfeed::server
