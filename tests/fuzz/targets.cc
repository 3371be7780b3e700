#include "tests/fuzz/targets.h"

#include <array>
#include <cstdlib>

#include "common/arithmetic.h"
#include "server/base/wire.h"
#include "server/format/array/filters.h"
#include "server/format/formats.h"
#include "server/format/hdf5/hdf5_format.h"
#include "server/format/hdf5/heap.h"
#include "server/format/hdf5/stored_chunk_table.h"
#include "server/format/numbers.h"
#include "server/format/numpy/numpy_formats.h"
#include "server/format/tar/tar_format.h"
#include "server/format/text/text_formats.h"
#include "server/plan/state.h"
#include "server/transform/transforms.h"
#include "tests/support/shards.h"
#include "tests/support/tars.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kLargestOutput = 1 << 16;

void Require(bool condition) {
  if (!condition) std::abort();
}

Opening InMemory(absl::string_view bytes) {
  static MemoryShards shards;
  return shards.Prepare(std::string(bytes));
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
  const ArrayShard file(Hdf5Format(), InMemory(input),
                        ArrayIndex::OfOne("", {}, {}, {{16, {member}}, Storage::kContiguous}));
  const Column array{&file, file.tree().arrays.data(), &member};

  const auto* const bytes = reinterpret_cast<const std::byte*>(input.data());
  const std::byte* const references[] = {bytes, bytes + 16, bytes};
  const auto values = ReadHeapValues(array, references);
  if (!values.ok()) return false;
  const auto lengths = HeapLengths(array, references);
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
  Values row{Buffer(size)};
  if (!array.file->Read(array, projection, {projection.Rows(array.shape()) - 1, 1}, row).ok()) return;
  for (const Member& member : encoding.members) {
    if (member.kind != ValueKind::kNumber) continue;
    const std::vector<uint64_t> offsets = ValueOffsets(member);
    std::vector<std::byte> numbers(size / encoding.element_size * offsets.size() * member.size);
    ExtractNumbers(member, offsets, row.elements.span(), encoding.element_size, numbers.data());
  }
}

// What the cache folder or a helper hands over, past the checksums.
bool FuzzIndex(absl::string_view input) {
  LoadChunkTable(input, input.size() / 32, 0);
  const std::unique_ptr<const Shard> file = Hdf5Format().Load(InMemory(std::string(4096, '\1')), input).value();
  if (file == nullptr) return false;
  for (const Array& array : file->tree().arrays) {
    Require(!Describe({file.get(), &array}).empty());
    ReadFrom(Column{file.get(), &array});
  }
  return true;
}

bool FuzzNpy(absl::string_view input) {
  const absl::StatusOr<std::unique_ptr<const Shard>> file = NpyFormat().Index(InMemory(input));
  if (!file.ok()) return false;
  Require(NpyFormat().Load(InMemory(input), (*file)->Save()).value() != nullptr);
  ReadFrom(Column{file->get(), (*file)->tree().arrays.data()});
  return true;
}

// Every column that is given a type must read to its end.
bool FuzzTable(const Format& format, absl::string_view input) {
  const absl::StatusOr<std::unique_ptr<const Shard>> file = format.Index(InMemory(input));
  if (!file.ok()) return false;
  for (const Entry& entry : (*file)->tree().entries) {
    Column column{file->get(), &(*file)->tree().arrays[entry.target]};
    const absl::StatusOr<std::optional<ValueRule>> rule = format.traits().choose_rule({}, {&column, 1});
    if (!rule.ok()) continue;
    column.rule = &**rule;
    Values values{Buffer(column.shape()[0] * kViewSize)};
    Require((*file)->Read(column, Projection(), {0, column.shape()[0]}, values).ok());
  }
  return true;
}

// A letter for the format, and then the file.
bool FuzzText(absl::string_view input) {
  const std::array formats = {&JsonLinesFormat(), &CsvFormat(), &TsvFormat(), &LinesFormat()};
  return !input.empty() && FuzzTable(*formats[input[0] & 3], input.substr(1));
}

// Whatever has a type where a header does is given a right checksum, so that changes to it are looked at.
bool FuzzTar(absl::string_view input) {
  std::string archive(input);
  for (size_t at = 0; at + kTarBlock <= archive.size(); at += kTarBlock) {
    if (archive[at + 156] != '\0') SetTarChecksum(&archive[at]);
  }
  return FuzzTable(TarFormat(), archive);
}

bool RendersPicture(const std::string& steps, const PictureSource& source) {
  const auto transform = BindPictures({.image = steps});
  if (!transform.ok()) return false;
  const auto plan = (*transform)->Plan(source, source.bytes.size());
  if (!plan.ok() || (*plan)->working_bytes > 16 * kLargestOutput) return false;
  const PictureTransform::Output& output = (*transform)->output();
  const uint64_t row = (*plan)->size.width * DTypeSize(output.dtype) * (output.channels_last ? output.channels : 1);
  const uint64_t plane = (*plan)->size.height * row;
  const Buffer out(plane * (output.channels_last ? 1 : output.channels));
  return (*plan)->Render({out.data(), row, plane}).ok();
}

bool FuzzPicture(absl::string_view input) {
  RendersPicture("mask", {input});
  return RendersPicture("orient,random_resized_crop=9", {input});
}

bool FuzzSteps(absl::string_view input) { return RendersPicture(std::string(input), {"0123456789ab", 1, {3, 4}}); }

bool FuzzState(absl::string_view input) {
  const absl::StatusOr<State> state = DecodeState(input);
  if (!state.ok()) return false;
  Require(state->settings.Validate().ok() && input.find(EncodeState(*state)) != absl::string_view::npos);
  return true;
}

}  // namespace

std::vector<FuzzTarget> FuzzTargets() {
  return {{"chunk", FuzzChunk, ChunkSeeds}, {"heap", FuzzHeap, HeapSeeds},          {"index", FuzzIndex, IndexSeeds},
          {"npy", FuzzNpy, NpySeeds},       {"state", FuzzState, StateSeeds},       {"text", FuzzText, TextSeeds},
          {"tar", FuzzTar, TarSeeds},       {"picture", FuzzPicture, PictureSeeds}, {"steps", FuzzSteps, StepsSeeds}};
}

}  // namespace shardfeed::server
