#include "server/plan/blocks.h"

#include <algorithm>

#include "common/arithmetic.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kBlocksInShuffleBytes = 1024;
constexpr uint64_t kMostBlocks = uint64_t{1} << 24;

}  // namespace

Blocks::Blocks(std::span<const Segment> segments, IdRange range, uint64_t shuffle_bytes) {
  uint64_t start = 0;
  for (Segment segment : segments) {
    const uint64_t first = std::max(start, range.first);
    const uint64_t end = std::min(start + segment.samples, range.end());
    segment.bytes = std::max(segment.bytes, segment.samples);  // An empty sample counts as a byte.
    if (first < end) {
      pieces_.push_back({segment, start, {first, end - first}});
      total_bytes_ = SaturatingAdd(total_bytes_, Bytes(pieces_.back(), end - first));
    }
    start += segment.samples;
  }

  const uint64_t target = std::max(shuffle_bytes / kBlocksInShuffleBytes, DivideRoundingUp(total_bytes_, kMostBlocks));
  for (Piece& piece : pieces_) {
    const Segment& segment = piece.segment;
    const uint64_t wanted = std::max(segment.least_block, MultiplyDivide(target, segment.samples, segment.bytes));
    piece.block_samples = std::min(RoundUp(wanted, segment.block_multiple), segment.samples);
    piece.first_block = count_;
    count_ += DivideRoundingUp(piece.ids.end() - piece.segment_start, piece.block_samples) -
              (piece.ids.first - piece.segment_start) / piece.block_samples;
    largest_block_bytes_ = std::max(largest_block_bytes_, Bytes(piece, std::min(piece.block_samples, piece.ids.count)));
  }
}

IdRange Blocks::Block(uint64_t number) const {
  const Piece& piece = *std::prev(std::partition_point(
      pieces_.begin(), pieces_.end(), [number](const Piece& other) { return other.first_block <= number; }));
  const uint64_t before_range = (piece.ids.first - piece.segment_start) / piece.block_samples;
  const uint64_t start = piece.segment_start + (before_range + number - piece.first_block) * piece.block_samples;
  const uint64_t first = std::max(start, piece.ids.first);
  return {first, std::min(start + piece.block_samples, piece.ids.end()) - first};
}

uint64_t Blocks::Bytes(IdRange part) const {
  const auto piece = std::partition_point(pieces_.begin(), pieces_.end(),
                                          [part](const Piece& other) { return other.ids.end() <= part.first; });
  return Bytes(*piece, part.count);
}

uint64_t Blocks::Bytes(const Piece& piece, uint64_t samples) {
  return MultiplyDivide(piece.segment.bytes, samples, piece.segment.samples);
}

}  // namespace shardfeed::server
