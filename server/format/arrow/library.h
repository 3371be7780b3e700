// The way into Apache Arrow's libraries. Parquet's throws, so the code around both throws too, and Guard catches it
// all.
#ifndef SHARDFEED_SERVER_FORMAT_ARROW_LIBRARY_H_
#define SHARDFEED_SERVER_FORMAT_ARROW_LIBRARY_H_

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/result.h>

#include <memory>
#include <stdexcept>
#include <utility>

#include "absl/functional/function_ref.h"
#include "server/storage/byte_source.h"

namespace shardfeed::server::columnar {

// Runs code that calls the libraries. What they throw becomes an error that starts with `subject`, and an error of
// reading the file comes back as it was.
absl::Status Guard(absl::FunctionRef<std::string()> subject, absl::FunctionRef<void()> run);

// These throw.
[[noreturn]] void Fail(absl::Status status);
[[noreturn]] void Damaged(absl::string_view cause);
void Check(const arrow::Status& status);

template <typename T>
T ValueOf(arrow::Result<T> result) {
  Check(result.status());
  return std::move(result).ValueUnsafe();
}

// The daemon's own heap, so that what the cache frees can be used again.
inline arrow::MemoryPool* Pool() { return arrow::system_memory_pool(); }

// The spans' bytes, end to end.
std::shared_ptr<arrow::Buffer> ReadBytes(const ByteSource& source, std::initializer_list<ByteSpan> spans);

// `source` outlives it.
std::shared_ptr<arrow::io::RandomAccessFile> AsArrowFile(const ByteSource& source);

}  // namespace shardfeed::server::columnar

#endif  // SHARDFEED_SERVER_FORMAT_ARROW_LIBRARY_H_
