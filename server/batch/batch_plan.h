#ifndef SHARDFEED_SERVER_BATCH_BATCH_PLAN_H_
#define SHARDFEED_SERVER_BATCH_BATCH_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "server/view/view.h"

namespace shardfeed::server {

// The rows that one field of a batch takes.
struct FieldPlan {
  // A variable row of which only a run is taken. It is not among the pieces, and its sample is not among the starts.
  struct LongRow {
    size_t sample;
    Piece piece;
    uint64_t length;
    Run cut;
  };

  std::vector<Piece> pieces;
  std::vector<size_t> starts;  // Each sample's first piece, and their number last.

  std::vector<Run> cuts;  // By sample, what is still to be cut from its values. Mostly empty.

  std::vector<LongRow> long_rows;
  std::vector<std::span<const int32_t>>
      encoded;            // By sample, its ids if they are known already. Then it has no pieces.
  uint64_t identity = 0;  // With long rows: equal only where the same id gives the same values.

  std::span<const Piece> Of(size_t sample) const {
    return std::span(pieces).subspan(starts[sample], starts[sample + 1] - starts[sample]);
  }
};

struct BatchPlan {
  // `ids` are below the layout's number of samples.
  BatchPlan(const ResolvedView& view, std::vector<uint64_t> ids);

  // Gives an encoded field the ids that were found when its span was planned.
  void Supply(size_t field, std::vector<std::span<const int32_t>> rows);

  // Takes only a run of each sample's first dimension, as far as that goes.
  void Cut(const ResolvedView& view, size_t field, std::vector<Run> runs, uint64_t identity);

  // A bound on what plans and their reads take, for each sample.
  static uint64_t BytesPerSample(const ResolvedView& view);

  std::vector<uint64_t> ids;
  std::vector<FieldPlan> fields;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BATCH_BATCH_PLAN_H_
