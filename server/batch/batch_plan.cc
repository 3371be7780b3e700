#include "server/batch/batch_plan.h"

namespace shardfeed::server {

void BatchPlan::Supply(size_t field, std::vector<std::span<const int32_t>> rows) {
  fields[field] = {.starts = std::vector<size_t>(ids.size() + 1), .encoded = std::move(rows)};
}

void BatchPlan::Cut(const ResolvedView& view, size_t field, std::vector<Run> runs, uint64_t identity) {
  FieldPlan& plan = fields[field];
  for (size_t sample = 0; sample < plan.encoded.size(); ++sample) {
    std::span<const int32_t>& row = plan.encoded[sample];
    row = row.first(std::min<uint64_t>(row.size(), runs[sample].end()));
    row = row.subspan(std::min<uint64_t>(row.size(), runs[sample].first));
  }
  if (!plan.encoded.empty()) return;
  const bool is_variable_row =
      view.fields()[field].is_one_variable_row() && !view.fields()[field].field->values_are_cached;
  if (!view.fields()[field].has_rows && !is_variable_row) {
    plan.cuts = std::move(runs);
    return;
  }
  FieldPlan kept{.starts = {0}, .identity = identity};
  std::vector<Piece> scratch;
  for (size_t sample = 0; sample < runs.size(); ++sample) {
    const Run run = runs[sample];
    if (is_variable_row) {
      const uint64_t length = view.LengthOf(field, ids[sample], scratch);
      if (run.first > 0 || run.count < length) {
        kept.long_rows.push_back({sample, scratch[0], length, {run.first, std::min(run.end(), length) - run.first}});
        continue;
      }
      kept.pieces.push_back(scratch[0]);
    } else {
      uint64_t at = 0;
      for (const Piece& piece : plan.Of(sample)) {
        const uint64_t first = std::max(at, run.first);
        const uint64_t end = std::min(at + piece.rows.count, run.end());
        if (first < end) kept.pieces.push_back({piece.column, {piece.rows.first + first - at, end - first}});
        at += piece.rows.count;
      }
    }
    kept.starts.push_back(kept.pieces.size());
  }
  plan = std::move(kept);
}

BatchPlan::BatchPlan(const ResolvedView& view, std::vector<uint64_t> sample_ids)
    : ids(std::move(sample_ids)), fields(view.fields().size()) {
  for (size_t f = 0; f < fields.size(); ++f) {
    FieldPlan& plan = fields[f];
    plan.pieces.reserve(ids.size());
    plan.starts.reserve(ids.size() + 1);
    plan.starts.push_back(0);
    for (const uint64_t id : ids) {
      LocateRows(view.samples().layout(), view.fields()[f], id, plan.pieces);
      plan.starts.push_back(plan.pieces.size());
    }
  }
}

uint64_t BatchPlan::BytesPerSample(const ResolvedView& view) {
  constexpr uint64_t kBytesPerPiece = 192;
  const WindowsLayout* windows = view.samples().windows();
  uint64_t pieces = 0;
  for (const ViewField& field : view.fields()) {
    const bool row_by_row =
        field.rows_pick.step > 1 || !field.rows_pick.list.empty() || (windows != nullptr && windows->shape().step > 1);
    pieces += field.has_rows && row_by_row ? field.shape[0].most : 1;
  }
  return 4 * sizeof(uint64_t) + pieces * kBytesPerPiece;
}

}  // namespace shardfeed::server
