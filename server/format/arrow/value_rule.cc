#include "server/format/arrow/value_rule.h"

#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/arrow/column_types.h"
#include "server/format/arrow/columnar_shard.h"
#include "server/format/numbers.h"

namespace shardfeed::server::columnar {
namespace {

const ColumnInfo& InfoOf(const Column& column) {
  return static_cast<const ColumnarShard&>(*column.file).InfoOf(*column.array);
}

std::string FullTypeName(const Member& member) {
  std::string name = TypeName(member) + (member.shape.empty() ? "" : " " + FormatShape(member.shape));
  for (const Note& note : member.notes) {
    absl::StrAppend(&name, &note == member.notes.data() ? " (" : ", ", Printable(note.text));
  }
  return member.notes.empty() ? name : name + ")";
}

// Folders' values are integers if all come back as they were written, so 007 is text.
absl::StatusOr<Type> FolderType(const FieldRequest& request, std::span<const Column> columns) {
  DType dtype = request.dtype.value_or(DType::kInt64);
  for (const Column& column : columns) {
    if (InfoOf(column).schema.empty() || IsBlob(dtype)) continue;
    const std::string value = InfoOf(column).schema.substr(1);
    if (int64_t number = 0; !request.dtype && !(absl::SimpleAtoi(value, &number) && absl::StrCat(number) == value)) {
      dtype = DType::kString;
    } else if (!NumberBytes(value, dtype)) {
      return InvalidArgument(Describe(column), " is ", Quoted(value), ", which is not a value of ", DTypeName(dtype),
                             "; give the field another 'dtype'");
    }
  }
  return NumberOrBlobType(dtype);
}

absl::StatusOr<Type> CommonType(const FieldRequest& request, std::span<const Column> columns) {
  const Column* model = nullptr;
  for (const Column& column : columns) {
    if (InfoOf(column).is_typeless || column.shape()[0] == 0) continue;
    if (model == nullptr) model = &column;
    const bool is_folder = InfoOf(column).origin == ColumnInfo::Origin::kFolder;
    if (InfoOf(column).origin != InfoOf(*model).origin) {
      return FailedPrecondition(Describe(is_folder ? column : *model), " is a folder's name but ",
                                Describe(is_folder ? *model : column),
                                " is a column; serve them as separate datasets, or leave the field out with --fields");
    }
    if (FullTypeName(*column.member) == FullTypeName(*model->member)) continue;
    return FailedPrecondition(Describe(column), " is ", FullTypeName(*column.member), " but ", Describe(*model), " is ",
                              FullTypeName(*model->member),
                              "; serve them as separate datasets, or leave the field out with --fields");
  }
  if (model == nullptr) return request.dtype ? NumberOrBlobType(*request.dtype) : columns[0].type();
  if (InfoOf(*model).origin == ColumnInfo::Origin::kFolder) return FolderType(request, columns);
  if (request.dtype.value_or(model->member->dtype) == model->member->dtype) return model->type();
  return InvalidArgument(Describe(*model), ": its file says that it is ", TypeName(*model->member),
                         "; remove 'dtype', and ask for another type with --cast");
}

std::optional<std::string> FallbackFor(const Member& member, const DefaultValue& value) {
  const std::string whole(1, static_cast<char>(Fallback::kValue));
  if (IsBlob(member.dtype)) return whole + value.text;
  if (value.kind == DefaultValue::Kind::kString) return std::nullopt;
  if (value.kind == DefaultValue::Kind::kLiteral) {
    const std::optional<std::string> number = NumberBytes(value.text, member.dtype);
    return number ? std::optional(static_cast<char>(Fallback::kNumber) + *number) : std::nullopt;
  }
  std::string numbers;
  for (const absl::string_view item : absl::StrSplit(value.text, absl::ByAnyChar("[,]"), absl::SkipEmpty())) {
    const std::optional<std::string> number = NumberBytes(item, member.dtype);
    if (!number) return std::nullopt;
    numbers += *number;
  }
  const bool fits = member.kind == ValueKind::kNumber
                        ? member.shape.size() == 1 && numbers.size() == member.shape[0] * member.size
                        : member.shape.empty() && (member.kind == ValueKind::kVariableRow || numbers.empty());
  return fits ? std::optional(whole + numbers) : std::nullopt;
}

}  // namespace

std::optional<std::string> NumberBytes(absl::string_view text, DType dtype) {
  const auto cast = [dtype]<typename T>(T number) -> std::optional<std::string> {
    std::string bytes(DTypeSize(dtype), '\0');
    const absl::Status status = CastNumbers(*kDTypeOf<T>, reinterpret_cast<const std::byte*>(&number), 1, dtype,
                                            reinterpret_cast<std::byte*>(bytes.data()));
    return status.ok() ? std::optional(bytes) : std::nullopt;
  };
  if (dtype == DType::kBool) return text == "true" || text == "false" ? cast(int64_t{text == "true"}) : std::nullopt;
  if (int64_t number = 0; absl::SimpleAtoi(text, &number)) return cast(number);
  double number = 0;
  return absl::SimpleAtod(text, &number) && (!IsInteger(dtype) || number == std::trunc(number)) ? cast(number)
                                                                                                : std::nullopt;
}

absl::StatusOr<std::optional<ValueRule>> ChooseColumnRule(const FieldRequest& request,
                                                          std::span<const Column> columns) {
  ValueRule rule;
  SF_ASSIGN_OR_RETURN(rule.type, CommonType(request, columns));
  if (request.default_value) {
    rule.fallback = FallbackFor(rule.type.members[0], *request.default_value);
    if (rule.fallback) return rule;
    return InvalidArgument("the default of ", Quoted(request.name), ", ", Quoted(request.default_value->text),
                           ", is not a value of ", FullTypeName(rule.type.members[0]), "; change it");
  }
  for (const Column& column : columns) {
    if (InfoOf(column).origin != ColumnInfo::Origin::kAbsent || column.shape()[0] == 0) continue;
    return NotFound(Printable(column.file->name()), ": it has no column ", Quoted(request.name),
                    ", as other files do; give the field a 'default', or leave it out with --fields");
  }
  return rule;
}

}  // namespace shardfeed::server::columnar
