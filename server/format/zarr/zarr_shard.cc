#include "server/format/zarr/zarr_shard.h"

#include <algorithm>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/tiles.h"
#include "server/storage/file_resources.h"

namespace shardfeed::server {
namespace {

constexpr char kRootArray[] = "data";

uint64_t NumberAt(const TileWalk& walk, const Shape& grid) {
  uint64_t number = 0;
  for (size_t d = 0; d < grid.size(); ++d) number = number * grid[d] + walk.coordinate(d);
  return number;
}

TileWalk WalkChunks(const Column& column, const Projection& projection, Run rows, const Shape& chunk_shape) {
  return {projection.Select(column.shape(), rows), projection.axis(), chunk_shape, column.type().element_size};
}

}  // namespace

ZarrShard::ZarrShard(const Format& format, const Opening& opening, const Hierarchy& hierarchy,
                     std::shared_ptr<const KeyStore> keys)
    : Shard(format, opening, nodes_), keys_(std::move(keys)) {
  FetchQueue& lookups = opening.resources.files.LookupsOf(*opening.source);
  std::map<std::string, std::vector<Entry>> children;  // By group.
  std::vector<std::string> groups = {""};
  StableHash checksum;
  nodes_.groups.emplace_back();
  for (const auto& [path, node] : hierarchy.nodes) {
    const size_t name = path.rfind('/') + 1;
    Entry entry{path.empty() ? kRootArray : path.substr(name), Entry::Kind::kGroup,
                static_cast<uint32_t>(nodes_.groups.size())};
    if (node.is_array) {
      entry = {entry.name, Entry::Kind::kArray, AddArray(path, node, lookups)};
      const Contents& array = contents_[entry.target];
      checksum.AddText(path)
          .AddNumbers(nodes_.arrays[entry.target].shape)
          .AddNumbers(array.type.chunk_shape)
          .AddNumber(array.type.element_size);
    } else if (path.empty()) {
      nodes_.groups[0].attributes = AddAttributes(node);
      continue;
    } else {
      nodes_.groups.push_back({{}, AddAttributes(node)});
      groups.push_back(path);
    }
    children[path.substr(0, std::max<size_t>(name, 1) - 1)].push_back(std::move(entry));
  }
  for (size_t i = 0; i < groups.size(); ++i) {
    std::vector<Entry>& own = children[groups[i]];
    nodes_.groups[i].children = {static_cast<uint32_t>(nodes_.entries.size()), static_cast<uint32_t>(own.size())};
    std::ranges::move(own, std::back_inserter(nodes_.entries));
  }
  nodes_.checksum = checksum.value();
}

uint32_t ZarrShard::AddArray(const std::string& path, const ZarrNode& node, FetchQueue& lookups) {
  const Slice attributes = AddAttributes(node);
  absl::StatusOr<ArrayMetadata> metadata = ArrayMetadata::Of(node, path);
  nodes_.arrays.push_back({metadata.ok() ? metadata->layout.shape : Shape(), attributes});
  Contents& contents = contents_.emplace_back(Contents{{.problem = std::string(metadata.status().message())}});
  if (metadata.ok()) {
    contents = {std::move(metadata->type),
                std::make_shared<Chunks>(std::move(metadata->layout), source(), keys_, lookups),
                {},
                node.key};
  }
  return contents_.size() - 1;
}

Slice ZarrShard::AddAttributes(const ZarrNode& node) {
  Slice slice{static_cast<uint32_t>(nodes_.entries.size())};
  for (ZarrAttribute& attribute : AttributesOf(node)) {
    const bool is_text = attribute.dtype == DType::kString;
    const Member member{.kind = is_text ? ValueKind::kVariableBytes : ValueKind::kNumber,
                        .dtype = attribute.dtype,
                        .size = is_text ? kViewSize : DTypeSize(attribute.dtype)};
    nodes_.entries.push_back({std::move(attribute.name), Entry::Kind::kArray, static_cast<uint32_t>(contents_.size())});
    nodes_.arrays.push_back({attribute.shape});
    contents_.push_back({{.element_size = member.size, .members = {member}, .holds_views = is_text},
                         nullptr,
                         std::move(attribute.values)});
    ++slice.count;
  }
  return slice;
}

StorageSummary ZarrShard::SummarizeStorage(const Array& array) const {
  const Contents& contents = ContentsOf(array);
  return contents.chunks == nullptr
             ? StorageSummary()
             : StorageSummary{FormatShape(contents.type.chunk_shape), contents.chunks->layout().codecs.Names()};
}

Units ZarrShard::UnitsOf(const Column& column, const Projection& projection) const {
  const Shape& chunk = TypeOf(*column.array).chunk_shape;
  const uint64_t rows = projection.Rows(column.shape());
  return {.access = Access::kCached,
          .rows = rows,
          .height = chunk.empty() ? std::max<uint64_t>(rows, 1) : chunk[projection.axis()]};
}

UnitCost ZarrShard::CostOf(const Column& column, uint64_t /*unit*/) const {
  const Chunks* chunks = ContentsOf(*column.array).chunks.get();
  if (chunks == nullptr) return {};
  const ChunkLayout& layout = chunks->layout();
  const Pipeline& codecs = layout.codecs.sharding() == nullptr ? layout.codecs : layout.codecs.sharding()->codecs;
  return {.scratch = (1 + std::clamp<uint64_t>(codecs.step_count(), 1, 3)) * layout.chunk().bytes()};
}

uint64_t ZarrShard::UnitsToDecode(const Column& column) const {
  const Chunks* chunks = ContentsOf(*column.array).chunks.get();
  return chunks == nullptr ? 0 : SaturatingProduct(chunks->grid());
}

void ZarrShard::AddRanges(const Column& column, const Projection& projection, Run rows, RangeSet& ranges) const {
  const Chunks* chunks = ContentsOf(*column.array).chunks.get();
  if (chunks == nullptr || !is_remote() || rows.count * projection.RowElements(column.shape()) == 0) return;
  TileWalk walk = WalkChunks(column, projection, rows, column.type().chunk_shape);
  do {
    ranges.Add(*chunks, chunks->SlotOf(NumberAt(walk, chunks->grid())));
  } while (walk.Next());
}

// Or a store that has been removed or unmounted would read as its fill values.
absl::Status ZarrShard::CheckStillThere(const Contents& array) const {
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<const ByteSource> metadata, keys_->Open(array.metadata_key, true));
  if (metadata != nullptr) return absl::OkStatus();
  return FailedPrecondition(Printable(name()), ": its ", Quoted(array.metadata_key),
                            " was removed while it was being served; restore the store, or reload the daemon (SIGHUP)");
}

absl::Status ZarrShard::Read(const Column& column, const Projection& projection, Run rows, Values& out) const {
  const Contents& array = ContentsOf(*column.array);
  const uint64_t element_size = array.type.element_size;
  const std::span<std::byte> output =
      out.elements.span().first(rows.count * projection.RowElements(column.shape()) * element_size);
  if (output.empty()) return absl::OkStatus();
  Buffer tile;
  const auto copy_out = [&](const StridedCopy& copy) { RunCopy(copy, tile.data(), output.data()); };
  if (array.chunks == nullptr) {
    std::byte* next = tile.Ensure(array.values.size() * element_size).data();
    for (const std::string& value : array.values) {
      array.type.holds_views ? PutView(out.arena.Copy(value), next)
                             : void(value.copy(reinterpret_cast<char*>(next), element_size));
      next += element_size;
    }
    WalkChunks(column, projection, rows, column.shape()).ForEachCopy(copy_out);
    return absl::OkStatus();
  }

  const ChunkSpec& chunk = array.chunks->layout().chunk();
  RangeSet ranges;
  AddRanges(column, projection, rows, ranges);
  const Tickets tickets = ranges.SendNow();
  TileWalk walk = WalkChunks(column, projection, rows, chunk.shape);
  bool lacks_any = false;
  do {
    bool is_in_place = false;
    walk.ForEachCopy(
        [&](const StridedCopy& copy) { is_in_place = copy.size == chunk.bytes() && copy.size == output.size(); });
    const std::span<std::byte> room = is_in_place ? output : tile.Ensure(chunk.bytes());
    SF_ASSIGN_OR_RETURN(const bool is_there,
                        array.chunks->Decode(NumberAt(walk, array.chunks->grid()), room, out.arena));
    if (!is_there) chunk.Fill(room, out.arena);
    if (!is_in_place) walk.ForEachCopy(copy_out);
    lacks_any |= !is_there;
    ++out.units_decoded;
  } while (walk.Next());
  return lacks_any ? CheckStillThere(array) : absl::OkStatus();
}

}  // namespace shardfeed::server
