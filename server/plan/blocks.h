#ifndef SHARDFEED_SERVER_PLAN_BLOCKS_H_
#define SHARDFEED_SERVER_PLAN_BLOCKS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "server/plan/order_spec.h"

namespace shardfeed::server {

struct BlockSize {
  uint64_t samples = 0;
  uint64_t bytes = 0;

  auto operator<=>(const BlockSize&) const = default;
};

// A range of a dataset, cut into the blocks that the block shuffle permutes. Blocks are numbered in stored order, lie
// in one file each, and start on chunk boundaries except where the range does not. Immutable, and cheap to copy.
class Blocks {
 public:
  Blocks(std::span<const Segment> segments, IdRange range, uint64_t shuffle_bytes);

  uint64_t count() const { return count_; }
  IdRange Block(uint64_t number) const;
  uint64_t NumberOf(uint64_t id) const;

  // Decoded bytes of all or part of one block.
  uint64_t Bytes(IdRange part) const;

  BlockSize SizeOf(uint64_t number) const;

  // The commonest size, and the blocks that may have another. Nothing if those are over `most`.
  std::optional<std::pair<BlockSize, std::vector<uint64_t>>> Irregular(uint64_t most) const;

  uint64_t segment_count() const { return pieces_->size(); }
  uint64_t total_bytes() const { return total_bytes_; }
  uint64_t largest_block_bytes() const { return largest_block_bytes_; }

 private:
  // A segment that overlaps the range.
  struct Piece {
    Segment segment;
    uint64_t segment_start;
    IdRange ids;
    uint64_t block_samples = 0;
    uint64_t first_block = 0;
  };

  static uint64_t Bytes(const Piece& piece, uint64_t samples);
  static IdRange Block(const Piece& piece, uint64_t number);
  const Piece& PieceOf(uint64_t block) const;

  std::shared_ptr<const std::vector<Piece>> pieces_;
  uint64_t count_ = 0;
  uint64_t total_bytes_ = 0;
  uint64_t largest_block_bytes_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_PLAN_BLOCKS_H_
