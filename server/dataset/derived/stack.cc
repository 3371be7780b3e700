#include "server/dataset/derived/stack.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/status.h"
#include "server/base/damage.h"
#include "server/base/hash.h"
#include "server/dataset/derived/derived_shard.h"
#include "server/format/numbers.h"
#include "server/format/tiles.h"

namespace shardfeed::server {
namespace {

class StackShard : public DerivedShard {
 public:
  StackShard(const std::string& name, std::vector<StackPart> parts, const Shape& grid, DType dtype)
      : DerivedShard(parts[0].column, IdentityOf(parts, dtype), name, ShapeOf(parts, grid),
                     {DTypeSize(dtype), {{.kind = ValueKind::kNumber, .dtype = dtype, .size = DTypeSize(dtype)}}}),
        parts_(std::move(parts)),
        points_(SaturatingProduct(grid)),
        dtype_(dtype) {
    const auto units_of = [](const StackPart& part) { return part.column.file->UnitsOf(part.column, Projection()); };
    const auto height_of = [&](const StackPart& part) {
      return units_of(part).access == Access::kDirect ? 0 : units_of(part).height;
    };
    FollowUnits(units_of(*std::ranges::max_element(parts_, {}, height_of)), 0);
  }

  // A part may be stored in twice the bytes, and a slice is taken from a copy of the whole.
  UnitCost CostOf(const Column& /*column*/, uint64_t /*unit*/) const override {
    uint64_t decoding = 0;
    for (const StackPart& part : parts_) {
      decoding = std::max(decoding, part.column.file->CostOf(part.column, 0).scratch);
    }
    return {.scratch = decoding + 3 * unit_bytes()};
  }

  void AddRanges(const Column& /*column*/, const Projection& /*projection*/, Run rows,
                 RangeSet& ranges) const override {
    for (const StackPart& part : parts_) part.column.file->AddRanges(part.column, Projection(), rows, ranges);
  }

  absl::Status Read(const Column& column, const Projection& projection, Run rows, Values& out) const override {
    if (rows.count * projection.RowElements(column.shape()) == 0) return absl::OkStatus();
    RangeSet ranges;
    AddRanges(column, projection, rows, ranges);
    const Tickets tickets = ranges.SendNow();
    const uint64_t row_bytes = column.shape()[1] * points_ * DTypeSize(dtype_);
    const Buffer whole(projection.is_plain() ? 0 : rows.count * row_bytes);
    std::byte* next = projection.is_plain() ? out.elements.data() : whole.data();
    for (const StackPart& part : parts_) {
      SF_RETURN_IF_ERROR(ReadChannels(part, rows, next, row_bytes, out.units_decoded));
      next += part.channels * points_ * DTypeSize(dtype_);
    }
    if (projection.is_plain()) return absl::OkStatus();
    Shape tile = column.shape();
    tile[0] = rows.count;
    TileWalk(projection.Select(tile, {0, rows.count}), 0, tile, DTypeSize(dtype_))
        .ForEachCopy([&](const StridedCopy& copy) { RunCopy(copy, whole.data(), out.elements.data()); });
    return absl::OkStatus();
  }

 private:
  static uint64_t IdentityOf(const std::vector<StackPart>& parts, DType dtype) {
    StableHash hash;
    for (const StackPart& part : parts) {
      hash.AddNumber(part.column.files_identity()).AddNumber(part.column.number()).AddText(part.column.member->name);
      hash.AddNumber(part.channels).AddNumber(part.has_channels_last ? 1 : 0);
    }
    return hash.AddText(DTypeName(dtype)).value();
  }

  static Shape ShapeOf(const std::vector<StackPart>& parts, const Shape& grid) {
    Shape shape = {parts[0].column.shape()[0], 0};
    for (const StackPart& part : parts) shape[1] += part.channels;
    shape.insert(shape.end(), grid.begin(), grid.end());
    return shape;
  }

  absl::Status ReadChannels(const StackPart& part, Run rows, std::byte* out, uint64_t row_bytes,
                            uint64_t& decoded) const {
    const Column& column = part.column;
    const uint64_t count = part.channels * points_;
    const uint64_t size = DTypeSize(dtype_);
    Values values{Buffer(rows.count * Projection().RowElements(column.shape()) * column.type().element_size)};
    SF_RETURN_IF_ERROR(column.file->Read(column, Projection(), rows, values));
    decoded += values.units_decoded;
    const uint64_t stored_bytes = values.elements.size() / rows.count;
    const bool is_plain = !column.member->big_endian && count * column.member->size == stored_bytes;
    const std::vector<uint64_t> offsets = ValueOffsets(*column.member);
    const Buffer numbers(is_plain ? 0 : count * column.member->size);
    const Buffer interleaved(part.has_channels_last ? count * size : 0);
    for (uint64_t row = 0; row < rows.count; ++row, out += row_bytes) {
      if (!values.missing.empty() && values.missing[row]) return NoValueIn(column, rows.first + row);
      const std::span<const std::byte> stored = values.elements.span().subspan(row * stored_bytes, stored_bytes);
      if (!is_plain) ExtractNumbers(*column.member, offsets, stored, column.type().element_size, numbers.data());
      const absl::Status status = part.scaling.Unpack(column.member->dtype, is_plain ? stored : numbers.span(), dtype_,
                                                      part.has_channels_last ? interleaved.data() : out);
      if (!status.ok()) {
        return MarkLasting(
            FailedPrecondition(Describe(column), ": unpacked, ", status.message(), "; check its scale_factor"));
      }
      for (uint64_t channel = 0; channel < part.channels && part.has_channels_last; ++channel) {
        RunCopy({channel * size, channel * points_ * size, size, points_, part.channels * size, size},
                interleaved.data(), out);
      }
    }
    return absl::OkStatus();
  }

  const std::vector<StackPart> parts_;
  const uint64_t points_;
  const DType dtype_;
};

}  // namespace

Column StackOf(FileSet& set, const std::string& name, std::vector<StackPart> parts, const Shape& grid, DType dtype) {
  return DerivedShard::Keep(set, std::make_unique<StackShard>(name, std::move(parts), grid, dtype));
}

}  // namespace shardfeed::server
