#include "server/format/hdf5/types.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <optional>

#include "absl/strings/str_cat.h"
#include "common/arithmetic.h"

namespace shardfeed::server::hdf5 {
namespace {

std::string MemberName(hid_t type, unsigned member) {
  char* stored = H5Tget_member_name(type, member);
  std::string name = stored == nullptr ? "" : stored;
  H5free_memory(stored);
  return name;
}

ElementType Single(hid_t type, ValueKind kind, DType dtype) {
  const uint64_t size = H5Tget_size(type);
  const bool big_endian = kind == ValueKind::kNumber && size > 1 && H5Tget_order(type) == H5T_ORDER_BE;
  return {size, {{.kind = kind, .dtype = dtype, .big_endian = big_endian, .size = size}}};
}

ElementType Unserved(hid_t type, std::string name) { return {H5Tget_size(type), {{.unserved_type = std::move(name)}}}; }

// Narrow and oddly placed numbers widen without loss. Wider ones would not.
ElementType Irregular(hid_t type, const char* kind, bool widens) {
  ElementType element = Unserved(type, absl::StrCat(H5Tget_precision(type), "-bit ", kind));
  element.needs_conversion = widens;
  return element;
}

bool FillsItsBytes(hid_t type) {
  return H5Tget_precision(type) == 8 * H5Tget_size(type) && H5Tget_offset(type) == 0 &&
         (H5Tget_order(type) == H5T_ORDER_LE || H5Tget_order(type) == H5T_ORDER_BE);
}

ElementType DescribeInteger(hid_t type, bool is_signed) {
  constexpr std::array kSigned = {DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64};
  constexpr std::array kUnsigned = {DType::kUint8, DType::kUint16, DType::kUint32, DType::kUint64};
  const size_t size = H5Tget_size(type);
  if (!FillsItsBytes(type) || !std::has_single_bit(size) || size > 8) {
    return Irregular(type, "integer", H5Tget_precision(type) <= 64);
  }
  return Single(type, ValueKind::kNumber, (is_signed ? kSigned : kUnsigned)[std::countr_zero(size)]);
}

ElementType DescribeFloat(hid_t type) {
  size_t sign = 0, exponent_at = 0, exponent = 0, mantissa_at = 0, mantissa = 0;
  H5Tget_fields(type, &sign, &exponent_at, &exponent, &mantissa_at, &mantissa);
  const size_t size = H5Tget_size(type);
  const size_t standard = size == 2 ? 5 : size == 4 ? 8 : size == 8 ? 11 : 0;
  if (standard == 0 || !FillsItsBytes(type) || exponent != standard || sign != 8 * size - 1 || mantissa_at != 0 ||
      exponent_at != mantissa || mantissa + exponent != sign || H5Tget_norm(type) != H5T_NORM_IMPLIED ||
      H5Tget_ebias(type) != (size_t{1} << (exponent - 1)) - 1) {
    return Irregular(type, "float", size <= 8 && exponent <= (size <= 4 ? 8 : 11) && mantissa <= (size <= 4 ? 23 : 52));
  }
  return Single(type, ValueKind::kNumber, size == 2 ? DType::kFloat16 : size == 4 ? DType::kFloat32 : DType::kFloat64);
}

// h5py's booleans.
bool IsBoolean(hid_t type) {
  uint8_t no = 1;
  uint8_t yes = 0;
  return H5Tget_size(type) == 1 && H5Tget_nmembers(type) == 2 && H5Tenum_valueof(type, "FALSE", &no) >= 0 &&
         H5Tenum_valueof(type, "TRUE", &yes) >= 0 && no == 0 && yes == 1;
}

// h5py's and MATLAB's complex numbers.
std::optional<Member> AsComplex(const ElementType& compound) {
  if (compound.members.size() != 2) return std::nullopt;
  Member real = compound.members[0];
  const Member& imaginary = compound.members[1];
  const bool named = (real.name == "r" && imaginary.name == "i") || (real.name == "real" && imaginary.name == "imag");
  const bool floats = real.dtype == DType::kFloat32 || real.dtype == DType::kFloat64;
  const auto is_plain = [](const Member& part) { return part.kind == ValueKind::kNumber && part.shape.empty(); };
  if (!named || !floats || !is_plain(real) || !is_plain(imaginary) || real.dtype != imaginary.dtype ||
      real.big_endian != imaginary.big_endian || imaginary.offset != real.offset + real.size) {
    return std::nullopt;
  }
  real.name.clear();
  real.dtype = real.dtype == DType::kFloat32 ? DType::kComplex64 : DType::kComplex128;
  real.size *= 2;
  return real;
}

// The library describes types as they lie in memory, where a variable-length value has another size than in the file.
class Describer {
 public:
  explicit Describer(std::optional<size_t> address_size) : address_size_(address_size) {}

  ElementType Describe(hid_t type) const {
    switch (H5Tget_class(type)) {
      case H5T_INTEGER:
        return DescribeInteger(type, H5Tget_sign(type) == H5T_SGN_2);
      case H5T_BITFIELD:
        return DescribeInteger(type, false);
      case H5T_FLOAT:
        return DescribeFloat(type);
      case H5T_ENUM:
        return IsBoolean(type) ? Single(type, ValueKind::kNumber, DType::kBool) : DescribeEnumeration(type);
      case H5T_STRING:
        return DescribeString(type);
      case H5T_OPAQUE:
        return Single(type, ValueKind::kOpaque, DType::kBytes);
      case H5T_VLEN:
        return DescribeRow(type);
      case H5T_ARRAY:
        return DescribeArray(type);
      case H5T_COMPOUND:
        return DescribeCompound(type);
      case H5T_REFERENCE: {
        ElementType element = Unserved(type, "reference");
        element.needs_conversion = address_size_ && (*address_size_ != 8 || element.size > 12);  // Its size differs.
        return element;
      }
      case H5T_TIME:
        return Unserved(type, "time");
      default:
        return Unserved(type, "unknown");
    }
  }

 private:
  ElementType InHeap(ElementType element) const {
    if (address_size_) element.size = element.members[0].size = 8 + *address_size_;
    return element;
  }

  ElementType DescribeEnumeration(hid_t type) const {
    const Id base(H5Tget_super(type));
    ElementType element = Describe(base.get());
    std::vector<std::string>& labels = element.members[0].labels;
    for (int i = 0; i < H5Tget_nmembers(type) && H5Tget_size(type) <= sizeof(int64_t); ++i) {
      int64_t value = 0;
      H5Tget_member_value(type, i, &value);
      H5Tconvert(base.get(), H5T_NATIVE_INT64, 1, &value, nullptr, H5P_DEFAULT);
      labels.push_back(absl::StrCat(MemberName(type, i), "=", value));
    }
    std::sort(labels.begin(), labels.end());
    return element;
  }

  ElementType DescribeString(hid_t type) const {
    if (H5Tis_variable_str(type) > 0) return InHeap(Single(type, ValueKind::kVariableString, DType::kString));
    const H5T_str_t padding = H5Tget_strpad(type);
    const ValueKind kind = padding == H5T_STR_NULLPAD    ? ValueKind::kStringNullPadded
                           : padding == H5T_STR_SPACEPAD ? ValueKind::kStringSpacePadded
                                                         : ValueKind::kStringToNull;
    return Single(type, kind, DType::kString);
  }

  ElementType DescribeRow(hid_t type) const {
    const ElementType base = Describe(Id(H5Tget_super(type)).get());
    const Member& number = base.members[0];
    ElementType element = Single(type, ValueKind::kVariableRow, number.dtype);
    element.members[0].big_endian = number.big_endian;
    if (base.members.size() != 1 || number.kind != ValueKind::kNumber || !number.shape.empty() ||
        number.size != base.size) {
      element = Unserved(type, "variable-length rows of anything but numbers");
    }
    element.needs_conversion = base.needs_conversion;
    return InHeap(std::move(element));
  }

  ElementType DescribeArray(hid_t type) const {
    std::array<hsize_t, H5S_MAX_RANK> sizes{};
    ElementType element = Describe(Id(H5Tget_super(type)).get());
    for (int d = H5Tget_array_dims2(type, sizes.data()); d-- > 0;) {
      for (Member& member : element.members) {
        member.shape.insert(member.shape.begin(), sizes[d]);
        member.strides.insert(member.strides.begin(), element.size);
      }
      element.size = SaturatingMultiply(element.size, sizes[d]);
    }
    return element;
  }

  ElementType DescribeCompound(hid_t type) const {
    std::vector<unsigned> order(std::max(0, H5Tget_nmembers(type)));
    if (order.empty()) return Unserved(type, "empty compound");
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [type](unsigned a, unsigned b) { return H5Tget_member_offset(type, a) < H5Tget_member_offset(type, b); });
    ElementType element;
    uint64_t growth = 0;  // May wrap below zero, and back.
    for (const unsigned number : order) {
      const Id part_type(H5Tget_member_type(type, number));
      ElementType part = Describe(part_type.get());
      for (Member& member : part.members) {
        member.name = absl::StrCat(MemberName(type, number), member.name.empty() ? "" : "/", member.name);
        member.offset += H5Tget_member_offset(type, number) + growth;
        element.members.push_back(std::move(member));
      }
      growth += part.size - H5Tget_size(part_type.get());
      element.needs_conversion |= part.needs_conversion;
    }
    element.size = H5Tget_size(type) + growth;
    if (std::optional<Member> complex = AsComplex(element)) element.members = {*std::move(complex)};
    return element;
  }

  std::optional<size_t> address_size_;
};

}  // namespace

bool ElementType::HasHeapValues() const {
  return std::any_of(members.begin(), members.end(), [](const Member& member) { return member.is_variable(); });
}

ElementType DescribeStored(hid_t type, size_t address_size) { return Describer(address_size).Describe(type); }

ElementType DescribeInMemory(hid_t memory_type) { return Describer(std::nullopt).Describe(memory_type); }

Id MemoryType(hid_t type) {
  if (!DescribeInMemory(type).needs_conversion) return Id(H5Tcopy(type));
  Id native(H5Tget_native_type(type, H5T_DIR_ASCEND));
  return native.valid() ? std::move(native) : Id(H5Tcopy(type));
}

}  // namespace shardfeed::server::hdf5
