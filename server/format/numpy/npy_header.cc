#include "server/format/numpy/npy_header.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/match.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/array/numpy_types.h"

namespace shardfeed::server {
namespace {

absl::Status BadHeader() { return DataLoss("its header is not as numpy writes one; restore it from a good copy"); }

absl::StatusOr<NpyHeader> ParseNpy(absl::string_view header, bool is_utf8, uint64_t address, uint64_t file_size) {
  const PythonLiteral dictionary = ParsePythonLiteral(header, is_utf8).value_or(PythonLiteral());
  const PythonLiteral* type = dictionary.Find("descr");
  const PythonLiteral* order = dictionary.Find("fortran_order");
  const PythonLiteral* sizes = dictionary.Find("shape");
  if (type == nullptr || sizes == nullptr || order == nullptr || (order->text != "True" && order->text != "False")) {
    return BadHeader();
  }
  SF_ASSIGN_OR_RETURN(Encoding encoding, EncodingOf(*type));
  SF_ASSIGN_OR_RETURN(Shape shape, ShapeOf(*sizes));
  encoding.column_major =
      order->text == "True" && std::count_if(shape.begin(), shape.end(), [](uint64_t size) { return size > 1; }) > 1;
  const uint64_t size = SaturatingProduct(shape, encoding.element_size);
  if (size != file_size - address) {
    return DataLoss("its shape ", FormatShape(shape), " takes ", CountOf(size, "byte"), " but it has ",
                    FormatCount(file_size - address),
                    size > file_size - address
                        ? ", so it is truncated; restore it from a good copy"
                        : ", so more was written after the array; save each array to a file of its own");
  }
  encoding.storage = Storage::kContiguous;
  return NpyHeader{std::move(shape), std::move(encoding), address};
}

}  // namespace

// After the magic come a major and a minor version, the header's length in two or four bytes, and the header.
absl::StatusOr<NpyHeader> NpyHeader::Read(const std::string& file, uint64_t file_size,
                                          absl::FunctionRef<absl::StatusOr<std::string>(uint64_t)> read_head) {
  constexpr uint32_t kLongestHeader = 4 << 20;
  const std::string name = Printable(file);
  SF_ASSIGN_OR_RETURN(const std::string start, read_head(12));
  if (start.size() < 12 || !absl::StartsWith(start, kNpyMagic)) {
    return DataLoss(name,
                    ": it does not start as a .npy file does; restore it, or if it is bare numbers set format = "
                    "\"raw\" and 'dtype'");
  }
  const char version = start[6];
  const size_t first = version == 1 ? 10 : 12;
  uint32_t length = 0;
  std::memcpy(&length, &start[8], first - 8);
  if (version < 1 || version > 3 || length > kLongestHeader || first + length > file_size) {
    return About(name, BadHeader());
  }
  SF_ASSIGN_OR_RETURN(const std::string head, read_head(first + length));
  absl::StatusOr<NpyHeader> header =
      ParseNpy(absl::string_view(head).substr(first), version == 3, head.size(), file_size);
  if (!header.ok()) return About(name, header.status());
  return header;
}

}  // namespace shardfeed::server
