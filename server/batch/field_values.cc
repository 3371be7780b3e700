#include "server/batch/field_values.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/batch/encoding.h"
#include "server/batch/lists.h"
#include "server/format/numbers.h"

namespace shardfeed::server {
namespace {

std::vector<uint64_t> PickedOffsets(const Member& member, const std::vector<Pick>& picks) {
  std::vector<uint64_t> offsets = {member.offset};
  for (size_t d = 0; d < member.shape.size(); ++d) {
    std::vector<uint64_t> finer;
    const Runs runs = picks[d].Resolve(member.shape[d]);
    for (const uint64_t offset : offsets) {
      for (const Run run : runs) {
        for (uint64_t i = run.first; i < run.end(); ++i) finer.push_back(offset + i * member.strides[d]);
      }
    }
    offsets = std::move(finer);
  }
  return offsets;
}

// Appends what `pick` takes of `size` numbers.
std::byte* CopyPicked(const Pick& pick, const std::byte* in, uint64_t size, size_t width, std::byte* out) {
  for (const Run run : pick.Resolve(size)) out = std::copy_n(in + run.first * width, run.count * width, out);
  return out;
}

class Extractor {
 public:
  Extractor(const Resources& resources, BatchRoom& room, const ViewField& view, const FieldPlan& plan,
            std::span<const uint64_t> ids)
      : resources_(resources), room_(room), view_(view), field_(*view.field), plan_(plan), ids_(ids) {}

  absl::StatusOr<FieldValues> Texts(Buffer stored) && {
    values_ = {.samples = ids_.size(), .stored = std::move(stored)};
    SF_RETURN_IF_ERROR(TakeBlobs());
    return std::move(values_);
  }

  absl::StatusOr<FieldValues> Encoded(Buffer stored) && {
    IdRows rows;
    std::vector<std::span<const int32_t>> known = plan_.encoded;
    if (known.empty()) {
      SF_ASSIGN_OR_RETURN(const FieldValues texts,
                          ExtractTexts(resources_, room_, view_, plan_, ids_, std::move(stored)));
      SF_ASSIGN_OR_RETURN(rows, EncodeTexts(resources_.threads, room_, view_, texts.blobs));
      if (!rows.faults.empty()) {
        return EncodingFault(view_, ids_[rows.faults.begin()->first], rows.faults.begin()->second);
      }
      for (size_t i = 0; i < ids_.size(); ++i) known.push_back(rows.Row(i));
    }
    SF_ASSIGN_OR_RETURN(values_, ValuesOfIds(room_, view_, known));
    for (const auto& step : view_.transforms.of_samples) SF_RETURN_IF_ERROR(TransformSamples(*step));
    return std::move(values_);
  }

  absl::StatusOr<FieldValues> Run(Buffer stored, Buffer sparse_indices) && {
    values_.samples = ids_.size();
    values_.rank = view_.shape.size() - (field_.is_variable_row ? 1 : 0);
    for (size_t i = 0; i < ids_.size(); ++i) {
      const Shape shape = SampleShape(view_, plan_.Of(i));
      values_.shapes.insert(values_.shapes.end(), shape.begin(), shape.end());
    }
    if (field_.has_lengths() || IsBlob(field_.dtype)) {
      values_.stored = std::move(stored);
      SF_RETURN_IF_ERROR(TakeBlobs());
      if (!field_.has_lengths()) return std::move(values_);
      for (const absl::string_view value : values_.blobs) SF_RETURN_IF_ERROR(room_.Charge(value.size()));
      if (field_.is_list) UnpackLists(view_, values_);
      if (field_.is_variable_row) JoinVariableRows();
    } else {
      values_.numbers = TakeNumbers(field_, std::move(stored));
      for (const auto& step : view_.transforms.of_stored_rows) SF_RETURN_IF_ERROR(TransformStoredRows(*step));
      if (field_.sparse_indices != nullptr) SF_RETURN_IF_ERROR(MakeDense(std::move(sparse_indices)));
    }
    if (view_.rows_to_blobs) {
      CutIntoBlobs();
      return std::move(values_);
    }
    if (field_.is_variable_row && !view_.has_many_variable_rows()) AppendRowLengths();
    for (const auto& step : view_.transforms.of_samples) SF_RETURN_IF_ERROR(TransformSamples(*step));
    return std::move(values_);
  }

 private:
  // Calls visit(piece, column, its stored elements, the offsets of its values in one).
  template <typename Visit>
  void ForEachPiece(const Field& field, const Buffer& stored, Visit visit) const {
    const Member* member = nullptr;
    std::vector<uint64_t> offsets;
    const std::byte* at = stored.data();
    for (const Piece& piece : plan_.pieces) {
      const Column& column = field.columns[piece.column];
      if (std::exchange(member, column.member) != column.member) offsets = PickedOffsets(*member, view_.member_picks);
      const uint64_t size =
          piece.rows.count * view_.projection.RowElements(column.shape()) * column.type().element_size;
      visit(piece, column, std::span(at, size), offsets);
      at += size;
    }
  }

  uint64_t ValuesIn(const Piece& piece) const {
    uint64_t count = piece.rows.count * view_.projection.RowElements(field_.columns[piece.column].shape());
    for (size_t d = 0; d < view_.member_picks.size(); ++d) count *= view_.member_picks[d].Count(field_.member_shape[d]);
    return count;
  }

  uint64_t ValueCount() const {
    uint64_t count = 0;
    for (const Piece& piece : plan_.pieces) count += ValuesIn(piece);
    return count;
  }

  Buffer TakeNumbers(const Field& field, Buffer stored) const {
    if (field.elements_are_values &&
        std::all_of(view_.member_picks.begin(), view_.member_picks.end(), std::mem_fn(&Pick::IsAll))) {
      return stored;
    }
    Buffer numbers(ValueCount() * DTypeSize(field.dtype));
    std::byte* out = numbers.data();
    ForEachPiece(
        field, stored,
        [&](const Piece& piece, const Column& column, std::span<const std::byte> elements, const auto& offsets) {
          ExtractNumbers(*column.member, offsets, elements, column.type().element_size, out);
          out += ValuesIn(piece) * column.member->size;
        });
    return numbers;
  }

  absl::Status TakeBlobs() {
    struct Task {
      std::vector<const std::byte*> references;
      std::vector<size_t> places;
    };
    constexpr size_t kValuesInTask = 32;
    std::multimap<size_t, Task> by_column;
    std::vector<absl::string_view>& blobs = values_.blobs;
    std::vector<std::pair<const Column*, size_t>> in_utf32;
    ForEachPiece(
        field_, values_.stored,
        [&](const Piece& piece, const Column& column, std::span<const std::byte> elements, const auto& offsets) {
          for (size_t at = 0; at < elements.size(); at += column.type().element_size) {
            for (const uint64_t offset : offsets) {
              const std::byte* value = &elements[at + offset];
              if (column.type().holds_views) {
                blobs.push_back(ViewAt(value));
                continue;
              }
              if (column.member->kind == ValueKind::kUtf32) in_utf32.emplace_back(&column, blobs.size());
              blobs.push_back(
                  TrimBlob(column.member->kind, {reinterpret_cast<const char*>(value), column.member->size}));
              if (!column.member->is_variable()) continue;
              auto task = by_column.upper_bound(piece.column);
              if (task == by_column.begin() || (--task)->first != piece.column ||
                  task->second.places.size() == kValuesInTask) {
                task = by_column.emplace(piece.column, Task());
              }
              task->second.references.push_back(value);
              task->second.places.push_back(blobs.size() - 1);
            }
          }
        });
    std::vector<const std::pair<const size_t, Task>*> tasks;
    for (const auto& task : by_column) tasks.push_back(&task);
    values_.owned_values.resize(tasks.empty() && in_utf32.empty() ? 0 : blobs.size());
    for (const auto& [column, place] : in_utf32) {
      SF_ASSIGN_OR_RETURN(values_.owned_values[place],
                          Utf32ValueAt(*column, reinterpret_cast<const std::byte*>(blobs[place].data())));
      blobs[place] = values_.owned_values[place];
    }
    return resources_.threads.ForEach(tasks.size(), [&](size_t i) {
      const auto& [number, task] = *tasks[i];
      const Column& column = field_.columns[number];
      SF_ASSIGN_OR_RETURN(std::vector<std::string> read, column.file->Follow(column, task.references));
      for (size_t j = 0; j < read.size(); ++j) {
        SF_RETURN_IF_ERROR(room_.Charge(read[j].size()));
        std::string& value = values_.owned_values[task.places[j]] = std::move(read[j]);
        if (column.member->big_endian) SwapBytes(field_.dtype, std::as_writable_bytes(std::span(value)));
        blobs[task.places[j]] = TrimBlob(column.member->kind, value);
      }
      return absl::OkStatus();
    });
  }

  void JoinVariableRows() {
    const size_t width = DTypeSize(field_.dtype);
    for (const absl::string_view row : values_.blobs) {
      values_.row_lengths.push_back(view_.last_pick.Count(row.size() / width));
    }
    values_.numbers = Buffer(std::reduce(values_.row_lengths.begin(), values_.row_lengths.end()) * width);
    std::byte* out = values_.numbers.data();
    for (const absl::string_view row : values_.blobs) {
      out = CopyPicked(view_.last_pick, reinterpret_cast<const std::byte*>(row.data()), row.size() / width, width, out);
    }
    values_.blobs = {};
    values_.owned_values = {};
  }

  // Every row of a sample has the same length, so that is one more dimension.
  void AppendRowLengths() {
    std::vector<uint64_t> shapes;
    size_t row = 0;
    for (size_t i = 0; i < values_.samples; ++i) {
      const std::span<const uint64_t> shape = values_.ShapeOf(i);
      const uint64_t rows = SaturatingProduct(shape);
      shapes.insert(shapes.end(), shape.begin(), shape.end());
      shapes.push_back(rows == 0 ? view_.shape.back().least : values_.row_lengths[row]);
      row += rows;
    }
    values_.shapes = std::move(shapes);
    values_.row_lengths = {};
    ++values_.rank;
  }

  void CutIntoBlobs() {
    if (!field_.is_variable_row) {  // The last dimension becomes the rows' lengths.
      std::vector<uint64_t> shapes;
      for (size_t i = 0; i < values_.samples; ++i) {
        const std::span<const uint64_t> outer = values_.ShapeOf(i).first(values_.rank - 1);
        shapes.insert(shapes.end(), outer.begin(), outer.end());
        values_.row_lengths.insert(values_.row_lengths.end(), SaturatingProduct(outer), values_.ShapeOf(i).back());
      }
      values_.shapes = std::move(shapes);
      --values_.rank;
    }
    const char* at = reinterpret_cast<const char*>(values_.numbers.data());
    for (const uint64_t length : std::exchange(values_.row_lengths, {})) {
      values_.blobs.emplace_back(std::exchange(at, at + length), length);
    }
  }

  absl::Status TransformStoredRows(const Transform& step) {
    Buffer output(ValueCount() * DTypeSize(step.output()));
    uint64_t done = 0;
    for (const Piece& piece : plan_.pieces) {
      SF_RETURN_IF_ERROR(ApplyNext(step, ValuesIn(piece), {.column = piece.column}, output, done));
    }
    values_.numbers = std::move(output);
    return absl::OkStatus();
  }

  absl::Status TransformSamples(const Transform& step) {
    const uint64_t size = values_.numbers.size() / DTypeSize(step.input()) * DTypeSize(step.output());
    SF_RETURN_IF_ERROR(room_.Charge(size));
    Buffer output(size);
    uint64_t done = 0;
    auto row_length = values_.row_lengths.begin();
    for (size_t i = 0; i < values_.samples; ++i) {
      uint64_t count = SaturatingProduct(values_.ShapeOf(i));
      if (view_.has_many_variable_rows()) {
        const auto end = row_length + static_cast<ptrdiff_t>(count);
        count = std::reduce(std::exchange(row_length, end), end);
      }
      SF_RETURN_IF_ERROR(ApplyNext(step, count, {.id = ids_[i]}, output, done));
    }
    values_.numbers = std::move(output);
    return absl::OkStatus();
  }

  // To the `count` numbers after the first `done`.
  absl::Status ApplyNext(const Transform& step, uint64_t count, ValueOrigin origin, Buffer& output,
                         uint64_t& done) const {
    const size_t width = DTypeSize(step.input());
    const uint64_t first = std::exchange(done, done + count);
    return step.Apply({values_.numbers.data() + first * width, count * width}, origin,
                      output.data() + first * DTypeSize(step.output()));
  }

  // Only the picked columns are ever made dense: a row can be far wider than memory.
  absl::Status MakeDense(Buffer stored_indices) {
    const Field& index_field = *field_.sparse_indices;
    const Buffer indices = TakeNumbers(index_field, std::move(stored_indices));
    const size_t width = DTypeSize(view_.transforms.sample_dtype);
    const uint64_t row_size = view_.shape[0].most;
    const PickInverse inverse(view_.last_pick, field_.sparse_width);
    Buffer dense(values_.samples * row_size * width);
    std::memset(dense.data(), 0, dense.size());
    std::vector<uint64_t> columns;
    std::vector<std::pair<uint64_t, uint64_t>> moves;
    uint64_t done = 0;
    for (size_t i = 0; i < values_.samples; ++i) {
      for (const Piece& piece : plan_.Of(i)) {
        columns.resize(piece.rows.count);
        const absl::Status cast =
            CastNumbers(index_field.dtype, indices.data() + done * DTypeSize(index_field.dtype), columns.size(),
                        DType::kUint64, reinterpret_cast<std::byte*>(columns.data()));
        if (!cast.ok() || *std::max_element(columns.begin(), columns.end()) >= field_.sparse_width) {
          return DataLoss(Describe(index_field.columns[piece.column]), ": sample ", ids_[i],
                          " has a column outside the matrix's ", FormatCount(field_.sparse_width),
                          "; write the file again");
        }
        moves.clear();
        for (const uint64_t column : columns) {
          inverse.ForEachPlace(column, [&](uint64_t place) { moves.emplace_back(done, i * row_size + place); });
          ++done;
        }
        AddAt(view_.transforms.sample_dtype, values_.numbers.data(), moves, dense.data());
      }
    }
    values_.numbers = std::move(dense);
    return absl::OkStatus();
  }

  const Resources& resources_;
  BatchRoom& room_;
  const ViewField& view_;
  const Field& field_;
  const FieldPlan& plan_;
  const std::span<const uint64_t> ids_;
  FieldValues values_;
};

}  // namespace

absl::StatusOr<FieldValues> ExtractValues(const Resources& resources, BatchRoom& room, const ViewField& field,
                                          const FieldPlan& plan, std::span<const uint64_t> ids, Buffer stored,
                                          Buffer sparse_indices) {
  if (field.encoder != nullptr) return Extractor(resources, room, field, plan, ids).Encoded(std::move(stored));
  return Extractor(resources, room, field, plan, ids).Run(std::move(stored), std::move(sparse_indices));
}

absl::StatusOr<FieldValues> ExtractTexts(const Resources& resources, BatchRoom& room, const ViewField& field,
                                         const FieldPlan& plan, std::span<const uint64_t> ids, Buffer stored) {
  return Extractor(resources, room, field, plan, ids).Texts(std::move(stored));
}

}  // namespace shardfeed::server
