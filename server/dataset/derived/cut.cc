#include "server/dataset/derived/cut.h"

#include <algorithm>

#include "common/status.h"
#include "server/base/hash.h"
#include "server/dataset/derived/derived_shard.h"
#include "server/format/format.h"

namespace shardfeed::server {
namespace {

// What `outer` takes of what `inner` takes of `size` indexes.
Pick Compose(const Pick& inner, const Pick& outer, uint64_t size) {
  if (inner.IsAll()) return outer;
  std::vector<int64_t> indexes;
  for (const Run run : inner.Resolve(size)) {
    for (uint64_t i = run.first; i < run.end(); ++i) indexes.push_back(static_cast<int64_t>(i));
  }
  Pick both;
  for (const Run run : outer.Resolve(indexes.size())) {
    for (uint64_t i = run.first; i < run.end(); ++i) both.list.push_back(indexes[i]);
  }
  return both.list.empty() ? Pick{.stop = 0} : both;
}

class CutShard : public DerivedShard {
 public:
  CutShard(const Column& stored, const std::string& path, const Cut& cut)
      : DerivedShard(stored, IdentityOf(stored, cut), path, ShapeOf(stored, cut), stored.type()),
        cut_(cut),
        whole_(ProjectionOf(cut)),
        rows_(cut.picks[cut.axis].Resolve(stored.shape()[cut.axis])) {
    FollowUnits(stored.file->UnitsOf(stored, whole_), rows_.size() == 1 ? rows_[0].first : 0);
  }

  UnitCost CostOf(const Column& /*column*/, uint64_t /*unit*/) const override { return base().file->CostOf(base(), 0); }

  void AddRanges(const Column& /*column*/, const Projection& projection, Run rows, RangeSet& ranges) const override {
    for (const Run run : StoredRows(rows)) base().file->AddRanges(base(), Through(projection), run, ranges);
  }

  absl::Status Read(const Column& /*column*/, const Projection& projection, Run rows, Values& out) const override {
    const Projection stored = Through(projection);
    const Runs runs = StoredRows(rows);
    if (runs.size() == 1) return base().file->Read(base(), stored, runs[0], out);
    std::byte* next = out.elements.data();
    for (const Run run : runs) {
      Values part{Buffer(run.count * stored.RowElements(base().shape()) * base().type().element_size)};
      SF_RETURN_IF_ERROR(base().file->Read(base(), stored, run, part));
      next = std::ranges::copy(part.elements.span(), next).out;
      out.arena.Take(std::move(part.arena));
      out.units_decoded += part.units_decoded;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<std::string>> Follow(const Column& /*column*/, References references) const override {
    return base().file->Follow(base(), references);
  }

  absl::StatusOr<std::vector<uint64_t>> LengthsAt(const Column& /*column*/, References references) const override {
    return base().file->LengthsAt(base(), references);
  }

 private:
  static Projection ProjectionOf(Cut cut) {
    cut.picks.erase(cut.picks.begin() + static_cast<ptrdiff_t>(cut.axis));
    return Projection(cut.axis, std::move(cut.picks));
  }

  static uint64_t IdentityOf(const Column& stored, const Cut& cut) {
    const uint64_t parts[] = {stored.files_identity(), stored.number(), cut.axis, Projection(0, cut.picks).id(),
                              cut.drops_first ? 1U : 0U};
    return StableHash().AddNumbers(parts).value();
  }

  static Shape ShapeOf(const Column& stored, const Cut& cut) {
    Shape shape = ProjectionOf(cut).RowShape(stored.shape());
    if (cut.drops_first && cut.axis == 0) return shape;
    if (cut.drops_first) shape.erase(shape.begin());
    shape.insert(shape.begin(), cut.picks[cut.axis].Count(stored.shape()[cut.axis]));
    return shape;
  }

  Runs StoredRows(Run rows) const {
    Runs stored;
    uint64_t done = 0;
    for (const Run run : rows_) {
      const uint64_t first = std::max(rows.first, done);
      const uint64_t end = std::min(rows.end(), done + run.count);
      if (first < end) stored.push_back({run.first + first - done, end - first});
      done += run.count;
    }
    return stored;
  }

  // A projection of the cut, as one of the stored array.
  Projection Through(const Projection& projection) const {
    if (projection.is_plain()) return whole_;
    Cut both = cut_;
    for (size_t d = cut_.drops_first ? 1 : 0, own = 1; d < both.picks.size(); ++d) {
      const Pick* outer = d == cut_.axis ? nullptr : projection.PickFor(own++);
      if (outer != nullptr && !outer->IsAll()) both.picks[d] = Compose(cut_.picks[d], *outer, base().shape()[d]);
    }
    return ProjectionOf(std::move(both));
  }

  const Cut cut_;
  const Projection whole_;
  const Runs rows_;
};

}  // namespace

absl::StatusOr<Column> CutOf(FileSet& set, const Column& stored, const std::string& path, const Cut& cut) {
  if (stored.file->format().traits().has_uneven_units || (stored.rule != nullptr && stored.member->is_variable())) {
    return Unimplemented(Describe(stored),
                         ": a column of a table has no second axis to cut; remove the window's 'axis'");
  }
  return DerivedShard::Keep(set, std::make_unique<CutShard>(stored, path, cut));
}

}  // namespace shardfeed::server
