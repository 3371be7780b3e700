#include "tests/fuzz/targets.h"

#include <array>
#include <cstdlib>

#include "common/arithmetic.h"
#include "server/base/wire.h"
#include "server/format/array/array_reader.h"
#include "server/format/array/heap.h"
#include "server/format/array/stored_chunk_table.h"
#include "server/format/numbers.h"
#include "server/format/numpy/array_files.h"
#include "server/format/text/column_type.h"
#include "server/format/text/row_reader.h"
#include "server/format/text/scanner.h"
#include "server/plan/state.h"
#include "tests/support/memory_source.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kLargestOutput = 1 << 16;

void Require(bool condition) {
  if (!condition) std::abort();
}

// The filters, the mask and the decoded size, and then the stored bytes.
bool FuzzChunk(absl::string_view input) {
  std::vector<Filter> filters;
  uint32_t skipped = 0;
  uint64_t size = 0;
  if (!TakeWire(input, filters) || !TakeWire(input, skipped) || !TakeWire(input, size)) return false;
  if (filters.size() > 32 || size == 0 || size > kLargestOutput) return false;
  const std::vector<char> stored(input.begin(), input.end());  // Of the exact size, so that overruns show.
  std::vector<std::byte> out(size);
  return ChunkDecoder().Decode(filters, skipped, std::as_bytes(std::span(stored)), out).ok();
}

// A file that starts with two references into its own heap.
bool FuzzHeap(absl::string_view input) {
  if (input.size() < 32) return false;
  const Member member{.kind = ValueKind::kVariableRow, .dtype = DType::kUint16, .size = 16};
  IndexedFile file{std::make_shared<MemorySource>(std::string(input))};
  file.index.groups.resize(1);
  file.index.arrays.resize(1);
  file.index.encodings = {{.storage = Storage::kContiguous, .element_size = 16, .members = {member}}};
  const ArrayRef array{&file, file.index.arrays.data()};
  const auto* const bytes = reinterpret_cast<const std::byte*>(input.data());
  const std::byte* const references[] = {bytes, bytes + 16, bytes};
  HelperPool no_helpers("", 0);
  const auto values = ReadHeapValues(array, member, references, no_helpers);
  if (!values.ok()) return false;
  const auto lengths = ReadHeapLengths(array, member, references, no_helpers);
  Require(lengths.ok() && (*values)[0] == (*values)[2]);
  for (size_t i = 0; i < 3; ++i) Require((*values)[i].size() == 2 * (*lengths)[i]);
  return true;
}

// Reads an array's last row, as a stream would.
void ReadFrom(const ArrayRef& array) {
  const Encoding& encoding = array.encoding();
  const bool is_local = encoding.storage != Storage::kHelper && encoding.storage != Storage::kExternal;
  const Projection projection(array.shape().size() / 2);
  if (!encoding.problem.empty() || !is_local || projection.Rows(array.shape()) == 0) return;
  const uint64_t size = projection.RowElements(array.shape()) * encoding.element_size;
  if (std::max(size, SaturatingProduct(encoding.chunk_shape, encoding.element_size)) > kLargestOutput) return;
  HelperPool no_helpers("", 0);
  std::vector<std::byte> row(size);
  if (!ArrayReader(no_helpers).Read(array, projection, {projection.Rows(array.shape()) - 1, 1}, row.data()).ok()) {
    return;
  }
  for (const Member& member : encoding.members) {
    if (member.kind != ValueKind::kNumber) continue;
    const std::vector<uint64_t> offsets = ValueOffsets(member);
    std::vector<std::byte> numbers(size / encoding.element_size * offsets.size() * member.size);
    ExtractNumbers(member, offsets, row, encoding.element_size, numbers.data());
  }
}

// What the cache folder or a helper hands over, past the checksums.
bool FuzzIndex(absl::string_view input) {
  DecodeChunkTable(input, 0);
  absl::StatusOr<FileIndex> index = DecodeIndex(input);
  if (!index.ok() || index->chunks.size() != index->chunk_count) return false;
  IndexedFile file{std::make_shared<MemorySource>(std::string(4096, '\1')), 0, *std::move(index)};
  file.text = file.source;
  for (const Array& array : file.index.arrays) {
    Require(!Describe({&file, &array}).empty());
    ReadFrom({&file, &array});
  }
  return true;
}

bool FuzzNpy(absl::string_view input) {
  IndexedFile file{std::make_shared<MemorySource>(std::string(input))};
  absl::StatusOr<FileIndex> index = IndexNpy(*file.source);
  if (!index.ok()) return false;
  file.index = *std::move(index);
  Require(DecodeIndex(ToWire(file.index)).ok());
  ReadFrom({&file, file.index.arrays.data()});
  return true;
}

// A letter for the format, and then the file. Every column that is given a type must read to its end.
bool FuzzText(absl::string_view input) {
  constexpr std::array kFormats = {Format::kJsonl, Format::kCsv, Format::kTsv, Format::kLines};
  if (input.empty()) return false;
  IndexedFile file{std::make_shared<MemorySource>(std::string(input.substr(1)))};
  DiskCache no_cache("", 0, 0);
  if (!IndexText(kFormats[input[0] & 3], {}, no_cache, file).ok()) return false;
  for (const Entry& entry : file.index.entries) {
    ArrayRef column{&file, &file.index.arrays[entry.target]};
    const absl::StatusOr<TextRule> rule = ChooseTextRule("", {&column, 1}, std::nullopt, std::nullopt);
    if (!rule.ok()) continue;
    column.text_rule = &*rule;
    std::vector<std::byte> out(column.shape()[0] * kTextElementSize);
    TextRowReader reader;
    reader.Queue(column, {0, column.shape()[0]}, out.data());
    Require(reader.Flush().ok());
  }
  return true;
}

bool FuzzState(absl::string_view input) {
  const absl::StatusOr<State> state = DecodeState(input);
  if (!state.ok()) return false;
  Require(state->settings.Validate().ok() && input.find(EncodeState(*state)) != absl::string_view::npos);
  return true;
}

}  // namespace

std::vector<FuzzTarget> FuzzTargets() {
  return {{"chunk", FuzzChunk, ChunkSeeds}, {"heap", FuzzHeap, HeapSeeds},    {"index", FuzzIndex, IndexSeeds},
          {"npy", FuzzNpy, NpySeeds},       {"state", FuzzState, StateSeeds}, {"text", FuzzText, TextSeeds}};
}

}  // namespace shardfeed::server
