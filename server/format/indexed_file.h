#ifndef SHARDFEED_SERVER_FORMAT_INDEXED_FILE_H_
#define SHARDFEED_SERVER_FORMAT_INDEXED_FILE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/format/index.h"
#include "server/storage/byte_source.h"

namespace shardfeed::server {

// A file's chunk table, where it is too large to keep in memory. Thread-safe.
class ChunkTable {
 public:
  virtual ~ChunkTable() = default;
  virtual absl::StatusOr<Chunk> At(uint64_t place) const = 0;
};

// Immutable.
struct IndexedFile {
  std::shared_ptr<const ByteSource> source;
  uint64_t identity = 0;  // A hash of the source's name and version.
  FileIndex index;
  std::unique_ptr<const ChunkTable> chunk_table;  // Stands in for index.chunks, if set.
  std::shared_ptr<const ByteSource> text;         // A text file's bytes in UTF-8: `source`, or a copy in the cache.

  // Nothing if the chunk was never written.
  absl::StatusOr<std::optional<Chunk>> FindChunk(const Array& array, uint64_t number) const;
};

// A file that an array's elements lie in, other than its own.
struct OtherFile {
  std::shared_ptr<const ByteSource> source;
  bool holds_elements = true;  // Or else it only has a link on the way to them.
};

struct OtherFiles {
  // By the name that is stored for external storage, or for a virtual dataset by ResolveFolders of its HelperPath.
  std::map<std::string, OtherFile> by_name;
  uint64_t identity = 0;  // A hash of their names and versions.
};

// How a dataset reads a column of its text files.
struct TextRule {
  Member member;
  std::optional<std::string> fallback;  // The bytes that stand in for a missing value.
};

// An array that can be read. What it points to is kept alive by the dataset.
struct ArrayRef {
  const IndexedFile* file = nullptr;
  const Array* array = nullptr;
  const OtherFiles* others = nullptr;
  const TextRule* text_rule = nullptr;  // Without one, a text column is read as its file alone suggests.

  // With the array's number, the same only for the same elements.
  uint64_t files_identity() const { return others == nullptr ? file->identity : file->identity + others->identity; }
  uint64_t number() const { return array - file->index.arrays.data(); }

  const Shape& shape() const { return array->shape; }
  const Encoding& encoding() const { return file->index.encodings[array->encoding]; }
};

// What a helper calls a file. A URL is made to look like a path, so that libhdf5 finds the files beside it.
std::string HelperPath(const std::string& name);

// "FILE: 'PATH'", to start an error with. Slow: it searches the file for the array.
std::string Describe(const ArrayRef& ref);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_INDEXED_FILE_H_
