#include "server/batch/long_rows.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/arithmetic.h"
#include "common/status.h"
#include "server/batch/value_edits.h"

namespace shardfeed::server {
namespace {

class RowLoader : public UnitLoader {
 public:
  RowLoader(const Resources& resources, const ViewField& field, Piece piece)
      : resources_(resources), field_(field), piece_(piece) {}

  absl::Status Load(const Unit& unit, Values& out) const override {
    const Column& column = field_.field->columns[piece_.column];
    Values stored{Buffer(column.type().element_size)};
    SF_RETURN_IF_ERROR(column.file->Read(column, field_.projection, piece_.rows, stored));
    BatchRoom in_scratch(resources_, std::nullopt);
    SF_ASSIGN_OR_RETURN(FieldValues values, ExtractValues(resources_, in_scratch, field_, {{piece_}, {0, 1}},
                                                          {&unit.key.number, 1}, std::move(stored.elements), {}));
    if (values.numbers.size() != out.elements.size()) {
      return DataLoss(Describe(column), ": sample ", unit.key.number,
                      " does not have the length in its index; restore the file from a good copy");
    }
    out.elements = std::move(values.numbers);
    return absl::OkStatus();
  }

 private:
  const Resources& resources_;
  const ViewField& field_;
  const Piece piece_;
};

}  // namespace

absl::StatusOr<FieldValues> ExtractWithLongRows(const Resources& resources, BatchRoom& room, const ViewField& field,
                                                const FieldPlan& plan, std::span<const uint64_t> ids, Buffer stored) {
  const size_t width = DTypeSize(field.dtype);
  FieldValues cut{.samples = plan.long_rows.size(), .rank = 1};
  std::vector<uint32_t> is_long(ids.size());
  std::vector<uint64_t> starts = {0};
  for (const FieldPlan::LongRow& row : plan.long_rows) {
    is_long[row.sample] = 1;
    cut.shapes.push_back(row.cut.count);
    starts.push_back(starts.back() + row.cut.count * width);
  }
  cut.numbers = Buffer(starts.back());
  SF_RETURN_IF_ERROR(resources.threads.ForEach(cut.samples, [&](size_t i) {
    const FieldPlan::LongRow& row = plan.long_rows[i];
    const Unit unit{{plan.identity, 0, 0, ids[row.sample]},
                    row.length * width,
                    MultiplyDivide(field.worst.working, row.length, field.worst.length)};
    return resources.cache.Use(unit, RowLoader(resources, field, row.piece), [&](const Values& values) {
      std::copy_n(values.elements.data() + row.cut.first * width, row.cut.count * width,
                  cut.numbers.data() + starts[i]);
    });
  }));

  std::vector<uint64_t> others;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (is_long[i] == 0) others.push_back(ids[i]);
  }
  std::vector<FieldValues> parts(2);
  SF_ASSIGN_OR_RETURN(parts[0], ExtractValues(resources, room, field, plan, others, std::move(stored), {}));
  parts[1] = std::move(cut);
  return JoinValues(field, std::move(parts), is_long);
}

}  // namespace shardfeed::server
