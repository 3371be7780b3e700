#include "server/plan/blocks.h"

#include <algorithm>
#include <map>

#include "common/arithmetic.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kBlocksInShuffleBytes = 1024;
constexpr uint64_t kMostBlocks = uint64_t{1} << 24;

}  // namespace

Blocks::Blocks(std::span<const Segment> segments, IdRange range, uint64_t shuffle_bytes) {
  std::vector<Piece> pieces;
  uint64_t start = 0;
  for (Segment segment : segments) {
    const uint64_t first = std::max(start, range.first);
    const uint64_t end = std::min(start + segment.samples, range.end());
    segment.bytes = std::max(segment.bytes, segment.samples);  // An empty sample counts as a byte.
    if (first < end) {
      pieces.push_back({segment, start, {first, end - first}});
      total_bytes_ = SaturatingAdd(total_bytes_, Bytes(pieces.back(), end - first));
    }
    start += segment.samples;
  }

  const uint64_t target = std::max(shuffle_bytes / kBlocksInShuffleBytes, DivideRoundingUp(total_bytes_, kMostBlocks));
  for (Piece& piece : pieces) {
    const Segment& segment = piece.segment;
    const uint64_t wanted = std::max(segment.least_block, MultiplyDivide(target, segment.samples, segment.bytes));
    piece.block_samples = std::min(RoundUp(wanted, segment.block_multiple), segment.samples);
    piece.first_block = count_;
    count_ += DivideRoundingUp(piece.ids.end() - piece.segment_start, piece.block_samples) -
              (piece.ids.first - piece.segment_start) / piece.block_samples;
    largest_block_bytes_ = std::max(largest_block_bytes_, Bytes(piece, std::min(piece.block_samples, piece.ids.count)));
  }
  pieces_ = std::make_shared<const std::vector<Piece>>(std::move(pieces));
}

const Blocks::Piece& Blocks::PieceOf(uint64_t block) const {
  return *std::prev(std::partition_point(pieces_->begin(), pieces_->end(),
                                         [block](const Piece& other) { return other.first_block <= block; }));
}

IdRange Blocks::Block(uint64_t number) const { return Block(PieceOf(number), number); }

uint64_t Blocks::NumberOf(uint64_t id) const {
  const Piece& piece =
      *std::ranges::partition_point(*pieces_, [id](const Piece& other) { return other.ids.end() <= id; });
  return piece.first_block + (id - piece.segment_start) / piece.block_samples -
         (piece.ids.first - piece.segment_start) / piece.block_samples;
}

BlockSize Blocks::SizeOf(uint64_t number) const {
  const Piece& piece = PieceOf(number);
  const uint64_t samples = Block(piece, number).count;
  return {samples, Bytes(piece, samples)};
}

std::optional<std::pair<BlockSize, std::vector<uint64_t>>> Blocks::Irregular(uint64_t most) const {
  if (pieces_->empty() || 2 * pieces_->size() > most) return std::nullopt;
  const auto full_size = [](const Piece& piece) {
    return BlockSize{piece.block_samples, Bytes(piece, piece.block_samples)};
  };
  const auto end_of = [this](const Piece& piece) {
    return &piece == &pieces_->back() ? count_ : (&piece)[1].first_block;
  };
  std::map<BlockSize, uint64_t> counts;
  for (const Piece& piece : *pieces_) counts[full_size(piece)] += end_of(piece) - piece.first_block;
  const auto [usual, count] =
      *std::max_element(counts.begin(), counts.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
  if (count_ - count + 2 * pieces_->size() > most) return std::nullopt;
  std::vector<uint64_t> others;
  for (const Piece& piece : *pieces_) {
    const uint64_t last = end_of(piece) - 1;
    const uint64_t step = full_size(piece) == usual ? std::max<uint64_t>(1, last - piece.first_block) : 1;
    for (uint64_t block = piece.first_block; block <= last; block += step) others.push_back(block);
  }
  return std::pair(usual, std::move(others));
}

IdRange Blocks::Block(const Piece& piece, uint64_t number) {
  const uint64_t before_range = (piece.ids.first - piece.segment_start) / piece.block_samples;
  const uint64_t start = piece.segment_start + (before_range + number - piece.first_block) * piece.block_samples;
  const uint64_t first = std::max(start, piece.ids.first);
  return {first, std::min(start + piece.block_samples, piece.ids.end()) - first};
}

uint64_t Blocks::Bytes(IdRange part) const {
  const auto piece = std::partition_point(pieces_->begin(), pieces_->end(),
                                          [part](const Piece& other) { return other.ids.end() <= part.first; });
  return Bytes(*piece, part.count);
}

uint64_t Blocks::Bytes(const Piece& piece, uint64_t samples) {
  return MultiplyDivide(piece.segment.bytes, samples, piece.segment.samples);
}

}  // namespace shardfeed::server
