#include "server/format/array/numpy_types.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/options.h"

namespace shardfeed::server {
namespace {

using Kind = PythonLiteral::Kind;

absl::Status BadDescription() { return DataLoss("its header is not as numpy writes one; restore it from a good copy"); }

// From a type such as "<f4" or "|S12".
absl::StatusOr<Member> MemberOf(absl::string_view type) {
  if (type.size() < 2 || !absl::StrContains("<>|=", type[0])) return BadDescription();
  if (type[1] == 'O') {
    return Unimplemented("it holds pickled Python objects, which are never loaded; save arrays of numbers or strings, ",
                         "or write ragged rows as JSON Lines");
  }
  const absl::StatusOr<uint64_t> count = ParseCount(type.substr(2, type.find('[') - 2));
  if (!count.ok() || *count > kMaxChunkBytes) return BadDescription();
  Member member{.big_endian = type[0] == '>', .size = *count * (type[1] == 'U' ? 4 : 1)};
  if (const absl::StatusOr<StoredType> number = ParseStoredType(type); number.ok()) {
    member.kind = ValueKind::kNumber;
    member.dtype = number->dtype;
  } else if (absl::StrContains("SUV", type[1]) && member.size > 0) {
    member.kind = type[1] == 'S'   ? ValueKind::kStringNullPadded
                  : type[1] == 'U' ? ValueKind::kUtf32
                                   : ValueKind::kOpaque;
    member.dtype = type[1] == 'V' ? DType::kBytes : DType::kString;
  } else if (const size_t unit = type.find('[');
             absl::StrContains("Mm", type[1]) && member.size == 8 && unit != absl::string_view::npos) {
    member.kind = ValueKind::kNumber;
    member.dtype = DType::kInt64;
    member.notes = {{"type", type[1] == 'M' ? "timestamp" : "duration"},
                    {"unit", std::string(absl::StripSuffix(type.substr(unit + 1), "]"))}};
  } else {
    member.unserved_type = absl::StrCat("numpy's ", type);
  }
  return member;
}

}  // namespace

absl::StatusOr<Shape> ShapeOf(const PythonLiteral& literal) {
  if (literal.kind != Kind::kSequence) return BadDescription();
  Shape shape;
  for (const PythonLiteral& item : literal.items) {
    const absl::StatusOr<uint64_t> size = ParseCount(absl::StripSuffix(item.text, "L"));  // Python 2 wrote the L.
    if (!size.ok()) return BadDescription();
    shape.push_back(*size);
  }
  return shape;
}

// A structured type is a list of (name, type) or (name, type, shape), end to end. Gaps have no name.
absl::StatusOr<Encoding> EncodingOf(const PythonLiteral& type) {
  if (type.kind == Kind::kString) {
    SF_ASSIGN_OR_RETURN(const Member member, MemberOf(type.text));
    return Encoding{{member.size, {member}}};
  }
  Encoding whole;
  for (const PythonLiteral& field : type.items) {
    if (field.items.size() < 2) return BadDescription();
    const PythonLiteral& title = field.items[0];
    const std::string& name = title.items.empty() ? title.text : title.items.back().text;
    SF_ASSIGN_OR_RETURN(Encoding part, EncodingOf(field.items[1]));
    SF_ASSIGN_OR_RETURN(const Shape shape, field.items.size() > 2 ? ShapeOf(field.items[2]) : Shape());
    const uint64_t size = SaturatingProduct(shape, part.element_size);
    for (Member& member : part.members) {
      member.name = member.name.empty() ? name : absl::StrCat(name, "/", member.name);
      member.offset = SaturatingAdd(member.offset, whole.element_size);
      for (size_t d = shape.size(); d-- > 0;) {
        member.shape.insert(member.shape.begin(), shape[d]);
        member.strides.insert(member.strides.begin(),
                              SaturatingProduct(std::span(shape).subspan(d + 1), part.element_size));
      }
      if (!name.empty() && size > 0) whole.members.push_back(std::move(member));
    }
    whole.element_size = SaturatingAdd(whole.element_size, size);
  }
  return whole;
}

}  // namespace shardfeed::server
