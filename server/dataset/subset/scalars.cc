#include "server/dataset/subset/scalars.h"

#include <bit>
#include <cmath>

#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/format/column_reads.h"
#include "server/format/numbers.h"

namespace shardfeed::server {

uint64_t Scalars::KeyAt(size_t i) const {
  if (numbers.empty()) return StableHash().AddText(texts[i]).value();
  const long double number = numbers[i];
  if (number >= 0 && number < 0x1p64L && static_cast<uint64_t>(number) == number) return static_cast<uint64_t>(number);
  if (number < 0 && number >= -0x1p63L && static_cast<int64_t>(number) == number) return static_cast<int64_t>(number);
  return std::isnan(number) ? UINT64_MAX / 2 : std::bit_cast<uint64_t>(static_cast<double>(number));
}

absl::Status CheckScalar(const Field& field, const SampleSet& samples) {
  const auto is_one = [](const Dimension& dimension) { return dimension.least == 1 && dimension.most == 1; };
  const bool has_one_row = field.take == Field::Take::kWhole
                               ? field.is_scalar || is_one(field.rows)
                               : field.take == Field::Take::kRows && samples.windows() == nullptr;
  if (!has_one_row || field.axis != 0 || field.has_lengths() || !std::ranges::all_of(field.row_shape, is_one) ||
      SaturatingProduct(field.member_shape) != 1 || IsComplex(field.dtype)) {
    return InvalidArgument("the field ", Quoted(field.name),
                           " does not have one number or text for each sample; name one that does");
  }
  const std::string& problem = field.unpack ? field.unpack_problem : field.scaling_conflict;
  return problem.empty() ? absl::OkStatus() : FailedPrecondition(problem);
}

uint64_t ScalarIdentity(const Field& field, const SampleSet& samples) {
  StableHash hash;
  hash.AddNumber(static_cast<uint64_t>(field.take)).AddNumber(samples.layout().samples());
  if (field.unpack) hash.AddText("unpacked");
  for (const auto& [input, value] : samples.hashes()) hash.AddNumber(value);
  for (const Column& column : field.columns) {
    if (column.member == nullptr) continue;
    hash.AddNumber(column.files_identity()).AddNumber(column.number()).AddText(column.member->name);
    hash.AddNumber(column.rule == nullptr ? 0 : column.rule->id);
  }
  return hash.value();
}

absl::Status ScalarReader::Load(uint64_t id) {
  const bool is_whole = field_.take == Field::Take::kWhole;
  const size_t column = is_whole ? layout_.SourceOf(id).object : field_.ColumnAt(id);
  column_ = &field_.columns[column];
  const Run wanted = is_whole ? Run{0, 1} : Run{id - field_.starts[column], end_ - id};
  SF_ASSIGN_OR_RETURN(rows_, ReadPart(*column_, wanted, values_));
  held_ = is_whole ? layout_.IdsOfObject(column) : IdRange{field_.starts[column] + rows_.first, rows_.count};
  return absl::OkStatus();
}

// Of the rows that are held.
absl::Status ScalarReader::Append(uint64_t first, uint64_t count, Scalars& out) {
  for (uint64_t row = first; row < first + count && !values_.missing.empty(); ++row) {
    if (values_.missing[row]) return NoValueIn(*column_, rows_.first + row);
  }
  const Member& member = *column_->member;
  const uint64_t element_size = column_->type().element_size;
  const std::span<const std::byte> elements(values_.elements.data() + first * element_size, count * element_size);
  if (IsBlob(member.dtype)) return AppendStrings(*column_, elements, out.texts);

  ExtractNumbers(member, {&member.offset, 1}, elements, element_size, stored_.Ensure(count * member.size).data());
  const auto append_as = [&]<typename T>(T) {
    SF_RETURN_IF_ERROR(
        CastNumbers(member.dtype, stored_.data(), count, *kDTypeOf<T>, widened_.Ensure(count * sizeof(T)).data()));
    auto* const numbers = reinterpret_cast<T*>(widened_.data());
    if constexpr (std::is_same_v<T, double>) {
      if (unpacks_) field_.ScalingOf(column_ - field_.columns.data()).Apply(member.dtype, {numbers, count});
    }
    out.numbers.insert(out.numbers.end(), numbers, numbers + count);
    return absl::OkStatus();
  };
  if (unpacks_ || !IsWhole(member.dtype)) return append_as(0.0);
  return member.dtype == DType::kUint64 ? append_as(uint64_t{}) : append_as(int64_t{});
}

absl::Status ScalarReader::Read(std::span<const IdRange> ids, Scalars& out) {
  out.numbers.clear();
  out.texts.clear();
  for (const IdRange range : ids) {
    for (uint64_t id = range.first, count = 0; id < range.end(); id += count) {
      if (id >= held_.end()) SF_RETURN_IF_ERROR(Load(id));
      const bool is_shared = field_.take == Field::Take::kWhole;
      count = is_shared ? 1 : std::min(range.end(), held_.end()) - id;
      SF_RETURN_IF_ERROR(Append(is_shared ? 0 : id - held_.first, count, out));
    }
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
