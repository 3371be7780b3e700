#ifndef SHARDFEED_SERVER_FORMAT_NUMPY_NPY_HEADER_H_
#define SHARDFEED_SERVER_FORMAT_NUMPY_NPY_HEADER_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "server/format/array/array_index.h"

namespace shardfeed::server {

inline constexpr absl::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  // `read_head` gives up to so many of the file's first bytes. Errors name the file.
  static absl::StatusOr<NpyHeader> Read(const std::string& file, uint64_t file_size,
                                        absl::FunctionRef<absl::StatusOr<std::string>(uint64_t)> read_head);

  Shape shape;
  Encoding encoding;
  uint64_t size = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_NUMPY_NPY_HEADER_H_
