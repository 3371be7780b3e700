#include "server/dataset/layout.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

// With the column numbers of sparse matrices. Sorted, since the order must not depend on how they are listed.
std::vector<const Field*> StoredFields(std::span<const Field> fields) {
  std::vector<const Field*> stored;
  for (const Field& field : fields) {
    stored.push_back(&field);
    if (field.sparse_indices != nullptr) stored.push_back(field.sparse_indices.get());
  }
  std::stable_sort(stored.begin(), stored.end(), [](const Field* a, const Field* b) { return a->path < b->path; });
  return stored;
}

// Members of one compound array are stored, and so counted, once.
bool SameArrays(const Field& a, const Field& b) {
  return a.axis == b.axis && a.variable_bytes.empty() && b.variable_bytes.empty() &&
         std::equal(a.columns.begin(), a.columns.end(), b.columns.begin(), b.columns.end(),
                    [](const Column& x, const Column& y) { return x.array == y.array; });
}

std::vector<const Field*> DistinctFields(std::span<const Field> fields) {
  std::vector<const Field*> distinct;
  std::map<const Array*, std::vector<const Field*>> by_first_array;
  for (const Field* field : StoredFields(fields)) {
    const auto first = std::find_if(field->columns.begin(), field->columns.end(), std::mem_fn(&Column::array));
    std::vector<const Field*>& alike = by_first_array[first == field->columns.end() ? nullptr : first->array];
    if (std::any_of(alike.begin(), alike.end(), [&](const Field* other) { return SameArrays(*field, *other); })) {
      continue;
    }
    alike.push_back(field);
    distinct.push_back(field);
  }

  return distinct;
}

uint64_t TotalBytes(const Field& field, std::span<const Piece> pieces) {
  uint64_t bytes = 0;
  for (const Piece& piece : pieces) bytes = SaturatingAdd(bytes, field.StoredBytes(piece));
  return bytes;
}

class RowsLayout : public Layout {
 public:
  RowsLayout(std::span<const Field> fields, const Field& first) {
    object_starts_ = first.starts;
    std::vector<const Field*> counted = DistinctFields(fields);
    std::erase_if(counted, [](const Field* field) { return field->take == Field::Take::kWhole; });
    // Where fields have files of their own, blocks follow those of the largest.
    const Field* largest = *std::max_element(counted.begin(), counted.end(), [this](const Field* a, const Field* b) {
      return TotalBytes(*a, Pieces(*a, {0, samples()})) < TotalBytes(*b, Pieces(*b, {0, samples()}));
    });
    for (size_t i = 0; i < largest->columns.size(); ++i) {
      const IdRange ids{largest->starts[i], largest->starts[i + 1] - largest->starts[i]};
      const Segment& file = file_segments_.emplace_back(Measure(counted, ids));
      const Column& column = largest->columns[i];
      if (ids.count > 0 && largest->take == Field::Take::kRows && column.file->format().traits().has_uneven_units) {
        AddUnitSegments(column, file);
      } else {
        segments_.push_back(file);
      }
    }
  }

  void Locate(const Field& field, const FieldWindow& window, uint64_t id, std::vector<Piece>& pieces) const override {
    if (field.take == Field::Take::kRows) return field.AddRows({id, 1}, pieces);
    if (field.take == Field::Take::kWhole) return Cover(field, window, {id, 1}, pieces);
    if (field.slices[id].count > 0) pieces.push_back({field.ColumnAt(id), field.slices[id]});
  }

  void Cover(const Field& field, const FieldWindow&, IdRange ids, std::vector<Piece>& pieces) const override {
    if (field.take == Field::Take::kRows) return field.AddRows({ids.first, ids.count}, pieces);
    if (field.take == Field::Take::kWhole) return AddWhole(field, ids, pieces);
    size_t column = field.ColumnAt(ids.first);
    for (uint64_t id = ids.first; id < ids.end(); ++id) {
      while (id >= field.starts[column + 1]) ++column;
      const Run slice = field.slices[id];
      if (!pieces.empty() && pieces.back().column == column && pieces.back().rows.end() == slice.first) {
        pieces.back().rows.count += slice.count;
      } else if (slice.count > 0) {
        pieces.push_back({column, slice});
      }
    }
  }

  bool SharesUnits(const Field& field, const FieldWindow&, uint64_t unit_height) const override {
    return unit_height > 1 || field.take == Field::Take::kWhole;
  }

 private:
  std::vector<Piece> Pieces(const Field& field, IdRange ids) const {
    std::vector<Piece> pieces;
    RowsLayout::Cover(field, {}, ids, pieces);
    return pieces;
  }

  // Cuts a file's segment at the bounds of a column's units. A run of like units is one segment, and so is a run of
  // tiny ones.
  void AddUnitSegments(const Column& column, const Segment& file) {
    constexpr uint64_t kTinyBytes = 16 << 10;
    const Units units = column.file->UnitsOf(column, Projection());
    const auto own_bytes = [&](uint64_t unit) {
      return units.Rows(unit).count * column.type().element_size + column.file->CostOf(column, unit).viewed_bytes;
    };
    uint64_t total = 0;
    const uint64_t count = units.count();
    for (uint64_t unit = 0; unit < count; ++unit) total += own_bytes(unit);
    for (uint64_t unit = 0; unit < count;) {
      const uint64_t height = units.Rows(unit).count;
      const uint64_t size = own_bytes(unit);
      Segment segment{.block_multiple = height};
      const auto goes_on = [&] {
        const uint64_t rows = units.Rows(unit).count;
        const bool is_alike = rows == height && own_bytes(unit) <= 2 * size && size <= 2 * own_bytes(unit);
        if (segment.samples % segment.block_multiple == 0 && segment.block_multiple == height &&
            (is_alike || (rows < height && unit + 1 == count))) {
          return true;
        }
        if (segment.bytes + own_bytes(unit) > kTinyBytes) return false;
        segment.block_multiple = segment.samples + rows;
        return true;
      };
      for (; unit < count && goes_on(); ++unit) {
        segment.samples += units.Rows(unit).count;
        segment.bytes += own_bytes(unit);
      }
      segment.bytes = MultiplyDivide(file.bytes, segment.bytes, total);
      segments_.push_back(segment);
    }
  }

  Segment Measure(const std::vector<const Field*>& fields, IdRange ids) const {
    constexpr uint64_t kShareThatCounts = 20;
    // Slices do not end where chunks do, so neighbouring blocks share one. This keeps that share small.
    constexpr uint64_t kChunksInBlockOfSlices = 8;
    Segment segment{.samples = ids.count};
    std::vector<std::vector<Piece>> pieces;
    for (const Field* field : fields) {
      pieces.push_back(Pieces(*field, ids));
      segment.bytes = SaturatingAdd(segment.bytes, TotalBytes(*field, pieces.back()));
    }
    for (size_t i = 0; i < fields.size(); ++i) {
      const Field& field = *fields[i];
      if (SaturatingMultiply(TotalBytes(field, pieces[i]), kShareThatCounts) < segment.bytes) continue;
      const Projection along_axis(field.axis);
      uint64_t height = 1;
      uint64_t rows = 0;
      for (const Piece& piece : pieces[i]) {
        const Column& column = field.columns[piece.column];
        height = std::max(height, column.file->UnitsOf(column, along_axis).height);
        rows += piece.rows.count;
      }
      if (field.take == Field::Take::kRows) {
        segment.block_multiple = std::max(segment.block_multiple, height);
      } else if (height > 1) {
        segment.least_block =
            std::max(segment.least_block, MultiplyDivide(kChunksInBlockOfSlices * height, ids.count, rows));
      }
    }
    return segment;
  }
};

class ObjectsLayout : public Layout {
 public:
  ObjectsLayout(std::span<const Field> fields, std::span<const uint64_t> file_starts) {
    object_starts_.resize(file_starts.back() + 1);
    std::iota(object_starts_.begin(), object_starts_.end(), 0);
    const std::vector<const Field*> counted = DistinctFields(fields);
    for (size_t i = 0; i + 1 < file_starts.size(); ++i) {
      Segment& segment = segments_.emplace_back(Segment{.samples = file_starts[i + 1] - file_starts[i]});
      for (const Field* field : counted) {
        std::vector<Piece> pieces;
        ObjectsLayout::Cover(*field, {}, {file_starts[i], segment.samples}, pieces);
        segment.bytes = SaturatingAdd(segment.bytes, TotalBytes(*field, pieces));
      }
    }
  }

  SampleLocation SourceOf(uint64_t id) const override { return {id, 0}; }

  void Locate(const Field& field, const FieldWindow&, uint64_t id, std::vector<Piece>& pieces) const override {
    if (const uint64_t rows = field.RowCount(id); rows > 0) pieces.push_back({id, {0, rows}});
  }

  void Cover(const Field& field, const FieldWindow&, IdRange ids, std::vector<Piece>& pieces) const override {
    for (uint64_t id = ids.first; id < ids.end(); ++id) ObjectsLayout::Locate(field, {}, id, pieces);
  }

  bool SharesUnits(const Field&, const FieldWindow&, uint64_t) const override { return false; }
};

absl::Status CheckEqualRows(const Field& first, const Field& other) {
  constexpr absl::string_view kWayOut = "; choose fields of equal length with --fields";
  for (size_t i = 0; i < first.columns.size() && first.columns.size() == other.columns.size(); ++i) {
    const uint64_t ours = other.starts[i + 1] - other.starts[i];
    const uint64_t theirs = first.starts[i + 1] - first.starts[i];
    if (ours == theirs) continue;
    const bool other_exists = other.columns[i].member != nullptr;
    const Column& column = (other_exists ? other : first).columns[i];
    if (column.member == nullptr) break;
    return FailedPrecondition(Describe(column), " has ", CountOf(other_exists ? ours : theirs, "row"), " but ",
                              Quoted((other_exists ? first : other).name), " has ",
                              FormatCount(other_exists ? theirs : ours), kWayOut);
  }
  if (first.starts == other.starts ||
      (first.starts.back() == other.starts.back() && first.starts.size() != other.starts.size())) {
    return absl::OkStatus();
  }
  return FailedPrecondition("the files of ", Quoted(other.name), " have ", CountOf(other.starts.back(), "row"),
                            " but those of ", Quoted(first.name), " have ", FormatCount(first.starts.back()), kWayOut);
}

}  // namespace

SampleLocation Layout::SourceOf(uint64_t id) const {
  const size_t object = std::upper_bound(object_starts_.begin(), object_starts_.end(), id) - object_starts_.begin() - 1;
  return {object, id - object_starts_[object]};
}

void Layout::AddWhole(const Field& field, IdRange ids, std::vector<Piece>& pieces) const {
  for (uint64_t id = ids.first; id < ids.end();) {
    const size_t object = Layout::SourceOf(id).object;
    if (const uint64_t rows = field.RowCount(object); rows > 0) pieces.push_back({object, {0, rows}});
    id = object_starts_[object + 1];
  }
}

absl::StatusOr<std::unique_ptr<const Layout>> MakeRowsLayout(std::span<const Field> fields) {
  const auto has_rows = [](const Field& field) { return field.take != Field::Take::kWhole; };
  const auto first = std::find_if(fields.begin(), fields.end(), has_rows);
  if (first == fields.end()) {
    return FailedPrecondition("no field has rows, since each is a scalar, an attribute or taken whole; add one that ",
                              "has, or set layout = \"objects\"");
  }
  for (const Field& field : fields) {
    if (has_rows(field)) {
      SF_RETURN_IF_ERROR(CheckEqualRows(*first, field));
    } else if (field.columns.size() != first->columns.size()) {
      return FailedPrecondition(Quoted(field.name), " has one value for each of ",
                                CountOf(field.columns.size(), "file"), " but ", Quoted(first->name), " has ",
                                FormatCount(first->columns.size()), "; give them as many files");
    }
  }
  if (first->starts.back() > kMaxSamples) return FailedPrecondition("there are over 2^56 samples; serve fewer files");
  return std::make_unique<const RowsLayout>(fields, *first);
}

std::unique_ptr<const Layout> MakeObjectsLayout(std::span<const Field> fields, std::span<const uint64_t> file_starts) {
  return std::make_unique<const ObjectsLayout>(fields, file_starts);
}

}  // namespace shardfeed::server
