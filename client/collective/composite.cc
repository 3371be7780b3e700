#include "client/collective/composite.h"

#include <algorithm>
#include <map>

#include "common/status.h"

namespace shardfeed {
namespace {

constexpr uint64_t kLeastShare = 64;

// Each rank's part of the buffer.
uint64_t ShareBytes(uint64_t fusion_bytes, uint64_t world_size) {
  return std::max(kLeastShare, fusion_bytes / world_size);
}

// Arrays of one type that wait to go through the buffer together.
struct Bucket {
  std::vector<Piece> pieces;
  uint64_t count = 0;
};

absl::Status Flush(const Workspace& space, NumberType type, Bucket bucket, double denominator,
                   const Backend::Call& call) {
  if (bucket.pieces.empty()) return absl::OkStatus();
  SF_RETURN_IF_ERROR(space.backend.Move(bucket.pieces, type, 1, call));
  SF_RETURN_IF_ERROR(space.backend.AllReduce({space.buffer, bucket.count, type}, Reduction::kSum, call));
  for (Piece& piece : bucket.pieces) piece = {piece.to, const_cast<void*>(piece.from), piece.count};
  return space.backend.Move(bucket.pieces, type, denominator, call);
}

// Every rank gives up to `size` bytes, and gets all ranks' at that spacing.
absl::Status Exchange(const Workspace& space, absl::string_view own, uint64_t size, void* all,
                      const Backend::Call& call) {
  if (!own.empty()) {
    SF_RETURN_IF_ERROR(space.backend.Upload(own.data(), space.buffer + space.rank * size, own.size(), call));
  }
  SF_RETURN_IF_ERROR(space.backend.AllGather(space.buffer, size, call));
  return space.backend.Download(space.buffer, all, space.world_size * size, call);
}

}  // namespace

uint64_t BufferBytes(uint64_t fusion_bytes, uint64_t world_size) {
  return std::max(fusion_bytes, kLeastShare * world_size);
}

absl::Status AllReduceAndRescale(const Workspace& space, std::span<const Array> arrays, double denominator,
                                 const Backend::Call& call) {
  // Ordered, since all ranks must flush alike.
  std::map<NumberType, Bucket> buckets;
  for (const Array& array : arrays) {
    if (array.count == 0) continue;
    if (BytesOf(array) >= std::min(space.backend.direct_bytes(), space.fusion_bytes)) {
      const Piece whole{array.data, array.data, array.count};
      SF_RETURN_IF_ERROR(space.backend.AllReduce(array, Reduction::kSum, call));
      if (denominator != 1) SF_RETURN_IF_ERROR(space.backend.Move({&whole, 1}, array.type, denominator, call));
      continue;
    }
    Bucket& bucket = buckets[array.type];
    const uint64_t width = WidthOf(array.type);
    if ((bucket.count + array.count) * width > space.fusion_bytes) {
      SF_RETURN_IF_ERROR(Flush(space, array.type, std::exchange(bucket, {}), denominator, call));
    }
    bucket.pieces.push_back({array.data, space.buffer + bucket.count * width, array.count});
    bucket.count += array.count;
  }
  for (auto& [type, bucket] : buckets) SF_RETURN_IF_ERROR(Flush(space, type, std::move(bucket), denominator, call));
  return absl::OkStatus();
}

// All-gather needs equal sizes, so the sizes go first. The bytes then go in rounds that fit in the buffer.
absl::StatusOr<std::vector<std::string>> AllGatherBytes(const Workspace& space, absl::string_view own,
                                                        const Backend::Call& call) {
  const uint64_t own_size = own.size();
  std::vector<uint64_t> sizes(space.world_size);
  SF_RETURN_IF_ERROR(Exchange(space, {reinterpret_cast<const char*>(&own_size), sizeof(own_size)}, sizeof(own_size),
                              sizes.data(), call));
  const uint64_t longest = *std::max_element(sizes.begin(), sizes.end());
  std::vector<std::string> all(space.world_size);
  std::string round;
  for (uint64_t done = 0; done < longest;) {
    const uint64_t size = std::min(ShareBytes(space.fusion_bytes, space.world_size), longest - done);
    round.resize(space.world_size * size);
    SF_RETURN_IF_ERROR(Exchange(space, own.substr(std::min(done, own_size), size), size, round.data(), call));
    for (uint64_t rank = 0; rank < space.world_size; ++rank) {
      all[rank].append(round, rank * size, std::min(size, sizes[rank] - all[rank].size()));
    }
    done += size;
  }
  return all;
}

absl::Status Barrier(const Workspace& space, const Backend::Call& call) {
  SF_RETURN_IF_ERROR(space.backend.AllReduce({space.buffer, 1, NumberType::kInt32}, Reduction::kSum, call));
  return space.backend.Wait(call);
}

}  // namespace shardfeed
