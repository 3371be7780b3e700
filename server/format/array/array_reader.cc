#include "server/format/array/array_reader.h"

#include <algorithm>
#include <cstring>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/array/stored_ranges.h"

namespace shardfeed::server {
namespace {

constexpr size_t kMostQueued = 4096;
constexpr size_t kLeastScattered = 4;

// Pieces of an unfiltered tile that are smaller than this are cut from larger reads, not read one by one.
constexpr uint64_t kSmallPiece = 256;
constexpr uint64_t kLargestGather = 256 << 10;

void Fill(const Encoding& encoding, std::span<std::byte> out) {
  if (encoding.fill.empty()) {
    std::memset(out.data(), 0, out.size());
    return;
  }
  for (size_t at = 0; at < out.size(); at += encoding.fill.size()) {
    std::memcpy(&out[at], encoding.fill.data(), encoding.fill.size());
  }
}

absl::Status DamagedChunk(const ArrayRef& ref, const TileWalk& walk, absl::string_view cause) {
  Shape corner = ref.encoding().chunk_shape;
  for (size_t d = 0; d < corner.size(); ++d) corner[d] *= walk.coordinate(d);
  return DataLoss(Describe(ref), ": the chunk at ", FormatShape(corner), " is damaged: ", cause,
                  "; restore the file from a good copy");
}

}  // namespace

absl::Status ArrayReader::Queue(const Column& column, const Projection& projection, Run rows, std::byte* out) {
  const ArrayRef ref = column;
  const Encoding& encoding = ref.encoding();
  const uint64_t row_bytes = projection.RowElements(ref.shape()) * encoding.element_size;
  const std::span<std::byte> output(out, rows.count * row_bytes);
  if (output.empty()) return absl::OkStatus();
  queued_rows_ += rows.count;
  if (encoding.storage == Storage::kUnwritten) {
    Fill(encoding, output);
    return absl::OkStatus();
  }
  if (encoding.storage == Storage::kHelper) {
    return ReadByHelper(ref, projection.Select(ref.shape(), rows), projection.axis(), out);
  }
  if (encoding.storage == Storage::kChunked) return ReadChunks(ref, WalkRows(ref, projection, rows), output);
  if (IsFlat(encoding, projection)) return QueueBytes(ref, rows.first * row_bytes, output);
  return QueueTile(ref, ref.placement().address, WalkRows(ref, projection, rows), out);
}

absl::Status ArrayReader::Flush() {
  const auto queued = std::exchange(queued_, {});
  const size_t ranges = std::exchange(queued_ranges_, 0);
  // Rows that follow each other are left to the kernel's read-ahead.
  if (ranges > std::exchange(queued_rows_, 0) / 2 && ranges >= kLeastScattered) {
    for (const auto& [source, rows] : queued) source->ExpectRows(rows);
  }
  for (const auto& [source, rows] : queued) SF_RETURN_IF_ERROR(source->ReadRows(rows));
  return absl::OkStatus();
}

absl::Status ArrayReader::QueueRange(const ByteSource& source, uint64_t offset, std::span<std::byte> out) {
  if (queued_ranges_ == kMostQueued) SF_RETURN_IF_ERROR(Flush());
  if (queued_.empty() || queued_.back().first != &source) queued_.emplace_back().first = &source;
  std::vector<ByteRange>& ranges = queued_.back().second;
  const size_t before = ranges.size();
  AppendRange({offset, out}, ranges);
  queued_ranges_ += ranges.size() - before;
  return absl::OkStatus();
}

// `offset` counts from the start of the file, the inline bytes or the external ranges end to end.
absl::Status ArrayReader::QueueFlat(const ArrayRef& ref, uint64_t offset, std::span<std::byte> out) {
  if (ref.encoding().storage == Storage::kInline) {
    std::memcpy(out.data(), ref.shard().index().inline_bytes.data() + offset, out.size());
    return absl::OkStatus();
  }
  return ForEachFilePart(ref, {offset, out.size()}, [&](const ByteSource& source, ByteSpan part) {
    return QueueRange(source, part.offset, std::exchange(out, out.subspan(part.size)).first(part.size));
  });
}

absl::Status ArrayReader::QueueTile(const ArrayRef& ref, uint64_t offset, const TileWalk& walk, std::byte* out) {
  absl::Status status;
  walk.ForEachCopy([&](StridedCopy copy) {
    const bool gathers = copy.count > 1 && copy.size < kSmallPiece && copy.from_stride < 4 * kSmallPiece;
    while (copy.count > 0 && status.ok()) {
      StridedCopy part = copy;
      part.count = gathers ? std::min(copy.count, kLargestGather / copy.from_stride) : 1;
      if (gathers) {
        const std::span<std::byte> stored = stored_.Ensure((part.count - 1) * part.from_stride + part.size);
        status = QueueFlat(ref, offset + std::exchange(part.from, 0), stored);
        if (status.ok()) status = Flush();
        if (status.ok()) RunCopy(part, stored.data(), out);
      } else {
        status = QueueFlat(ref, offset + part.from, {out + part.to, part.size});
      }
      copy.from += part.count * copy.from_stride;
      copy.to += part.count * copy.to_stride;
      copy.count -= part.count;
    }
  });
  return status;
}

absl::Status ArrayReader::ReadChunks(const ArrayRef& ref, TileWalk walk, std::span<std::byte> out) {
  const Encoding& encoding = ref.encoding();
  do {
    SF_ASSIGN_OR_RETURN(const std::optional<Chunk> chunk, ref.shard().FindChunk(*ref.array, ChunkNumber(ref, walk)));
    if (chunk) {
      SF_RETURN_IF_ERROR(ReadChunk(ref, *chunk, walk, out));
    } else {
      walk.ForEachCopy([&](const StridedCopy& copy) {
        for (uint64_t i = 0; i < copy.count; ++i) Fill(encoding, out.subspan(copy.to + i * copy.to_stride, copy.size));
      });
    }
  } while (walk.Next());
  return absl::OkStatus();
}

absl::Status ArrayReader::ReadChunk(const ArrayRef& ref, const Chunk& chunk, const TileWalk& walk,
                                    std::span<std::byte> out) {
  const Encoding& encoding = ref.encoding();
  const uint64_t size = SaturatingProduct(encoding.chunk_shape, encoding.element_size);
  const bool filtered = !encoding.filters.empty();
  if (filtered ? chunk.size > 2 * size + 4096 : chunk.size != size) {
    return DamagedChunk(ref, walk, absl::StrCat(CountOf(chunk.size, "byte"), " are stored for ", FormatCount(size)));
  }
  if (SaturatingAdd(chunk.offset, chunk.size) > ref.file->source()->size()) {
    return DamagedChunk(ref, walk, "it lies past the end of the file");
  }
  if (!filtered) return QueueTile(ref, chunk.offset, walk, out.data());

  const std::span<std::byte> stored = stored_.Ensure(chunk.size);
  SF_RETURN_IF_ERROR(ref.file->source()->ReadAt(chunk.offset, stored));
  ++chunks_decoded_;
  std::optional<absl::Status> decoded;
  walk.ForEachCopy([&](const StridedCopy& copy) {
    const bool in_place = !decoded && copy.count == 1 && copy.size == size && out.size() == size;
    if (!decoded) {
      decoded = decoder_.Decode(encoding.filters, chunk.skipped_filters, stored, in_place ? out : tile_.Ensure(size));
    }
    if (!in_place && decoded->ok()) RunCopy(copy, tile_.data(), out.data());
  });
  return decoded->ok() ? *decoded : DamagedChunk(ref, walk, decoded->message());
}

// The helper reads each index once and in rising order, and the rest is rearranged here.
absl::Status ArrayReader::ReadByHelper(const ArrayRef& ref, const std::vector<Runs>& selection, size_t axis,
                                       std::byte* out) {
  std::vector<Runs> stored(selection.size());
  std::vector<Runs> within(selection.size());
  Shape shape;
  for (size_t d = 0; d < selection.size(); ++d) {
    Runs sorted = selection[d];
    std::sort(sorted.begin(), sorted.end(), [](Run a, Run b) { return a.first < b.first; });
    std::vector<uint64_t> starts;  // Of each stored run, among the indexes read.
    uint64_t total = 0;
    for (const Run run : sorted) {
      if (stored[d].empty() || run.first > stored[d].back().end()) {
        stored[d].push_back({run.first, 0});
        starts.push_back(total);
      }
      const uint64_t added = run.end() - std::min(run.end(), stored[d].back().end());
      stored[d].back().count += added;
      total += added;
    }
    for (const Run run : selection[d]) {
      const auto holder = std::partition_point(stored[d].begin(), stored[d].end(),
                                               [run](Run other) { return other.end() <= run.first; });
      within[d].push_back({starts[holder - stored[d].begin()] + run.first - holder->first, run.count});
    }
    shape.push_back(total);
  }
  const uint64_t element_size = ref.encoding().element_size;
  SF_ASSIGN_OR_RETURN(const std::string elements,
                      ref.shard().ReadByHelper(ref, stored, SaturatingProduct(shape, element_size)));
  TileWalk(within, axis, shape, element_size).ForEachCopy([&](const StridedCopy& copy) {
    RunCopy(copy, reinterpret_cast<const std::byte*>(elements.data()), out);
  });
  ++chunks_decoded_;
  return absl::OkStatus();
}

}  // namespace shardfeed::server
