#include "server/format/zarr/pipeline.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/tiles.h"
#include "server/format/zarr/data_type.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kLargestStage = uint64_t{1} << 31;

// Goes through `shape` in C order. Along each dimension, `in` moves on by its stride.
void GatherStrided(std::span<const uint64_t> shape, std::span<const uint64_t> strides, uint64_t size,
                   const std::byte* in, std::byte*& out) {
  if (shape.size() == 1) {
    RunCopy({0, 0, size, shape[0], strides[0], size}, in, out);
    out += shape[0] * size;
    return;
  }
  for (uint64_t i = 0; i < shape[0]; ++i) {
    GatherStrided(shape.subspan(1), strides.subspan(1), size, in + i * strides[0], out);
  }
}

bool DecodeShard(const ShardingCodec& sharding, const Shape& shape, StoredBytes in, std::span<std::byte> out,
                 Arena& arena) {
  const absl::StatusOr<ByteSpan> place = sharding.PlaceOfIndex(in.size());
  const absl::StatusOr<ShardingCodec::Index> index =
      place.ok() ? sharding.DecodeIndex(in.subspan(place->offset, place->size), in.size()) : place.status();
  if (!index.ok()) return false;
  std::vector<Runs> all;
  for (const uint64_t size : shape) all.push_back({{0, size}});
  TileWalk walk(all, 0, sharding.inner.shape, sharding.inner.element_size);
  const Buffer tile(sharding.inner.bytes());
  for (const ByteSpan chunk : *index) {
    if (ShardingCodec::IsAbsent(chunk)) {
      sharding.inner.Fill(tile.span(), arena);
    } else if (!sharding.codecs.Decode(in.subspan(chunk.offset, chunk.size), tile.span(), arena).ok()) {
      return false;
    }
    walk.ForEachCopy([&](const StridedCopy& copy) { RunCopy(copy, tile.data(), out.data()); });
    walk.Next();
  }
  return true;
}

}  // namespace

std::optional<Shape> ShapeIn(const Json& list) {
  Shape shape;
  for (const Json& item : list.Items()) {
    const std::optional<uint64_t> size = item.As<uint64_t>();
    if (!size) return std::nullopt;
    shape.push_back(*size);
  }
  return list.is_list() ? std::optional(shape) : std::nullopt;
}

uint64_t ChunkSpec::count() const { return SaturatingProduct(shape); }
uint64_t ChunkSpec::bytes() const { return SaturatingProduct(shape, element_size); }

void ChunkSpec::Fill(std::span<std::byte> out, Arena& arena) const {
  if (out.empty()) return;
  holds_views ? PutView(arena.Copy(*fill), out.data()) : void(std::memcpy(out.data(), fill->data(), element_size));
  for (size_t done = element_size; done < out.size(); done *= 2) {
    std::memcpy(&out[done], out.data(), std::min(done, out.size() - done));
  }
}

absl::Status Pipeline::AddTranspose(std::vector<uint64_t> order, ChunkSpec& spec) {
  std::vector<uint64_t> plain(spec.shape.size());
  std::iota(plain.begin(), plain.end(), 0);
  if (!std::ranges::is_permutation(order, plain) || size_ != spec.bytes()) return BadMetadata("order");
  if (order == plain) return absl::OkStatus();
  const Shape shape = spec.shape;
  Shape strides(shape.size());
  for (uint64_t d = shape.size(), stride = spec.element_size; d-- > 0; stride *= spec.shape[d]) {
    spec.shape[d] = shape[order[d]];
    strides[order[d]] = stride;
  }
  steps_.push_back({"transpose", size_,
                    [shape, strides, size = spec.element_size](StoredBytes in, std::span<std::byte> out,
                                                               Arena&) -> std::optional<size_t> {
                      if (in.size() != out.size()) return std::nullopt;
                      std::byte* next = out.data();
                      GatherStrided(shape, strides, size, in.data(), next);
                      return out.size();
                    }});
  return absl::OkStatus();
}

absl::Status Pipeline::AddSharding(const Json& settings, const ChunkSpec& spec, int depth) {
  constexpr int kDeepest = 4;
  constexpr uint64_t kMostInShard = 1 << 22;
  ShardingCodec sharding{.inner = spec, .index_is_first = settings["index_location"].Text() == "start"};
  sharding.inner.shape = ShapeIn(settings["chunk_shape"]).value_or(Shape(spec.shape.size() + 1));
  if (sharding.inner.shape.size() != spec.shape.size() || depth == kDeepest || size_ != spec.bytes()) {
    return BadMetadata("chunk_shape");
  }
  for (size_t d = 0; d < spec.shape.size(); ++d) {
    if (sharding.inner.shape[d] == 0 || spec.shape[d] % sharding.inner.shape[d] != 0) return BadMetadata("chunk_shape");
    sharding.grid.push_back(spec.shape[d] / sharding.inner.shape[d]);
  }
  if (SaturatingProduct(sharding.grid) > kMostInShard) {
    return NotSupported(absl::StrCat("a shard of over ", CountOf(kMostInShard, "chunk")));
  }
  ChunkSpec index{sharding.grid, sizeof(uint64_t), sizeof(uint64_t), false,
                  std::make_shared<std::string>(sizeof(uint64_t), '\xFF')};
  index.shape.push_back(2);
  SF_ASSIGN_OR_RETURN(sharding.codecs, OfVersion3(settings["codecs"], sharding.inner, depth + 1));
  SF_ASSIGN_OR_RETURN(sharding.index_codecs, OfVersion3(settings["index_codecs"], index, depth + 1));
  if (!sharding.index_codecs.stored_size()) return BadMetadata("index_codecs");
  sharding_ = std::make_shared<const ShardingCodec>(std::move(sharding));
  steps_.push_back({"sharding", std::exchange(size_, std::nullopt),
                    [own = sharding_, shape = spec.shape](StoredBytes in, std::span<std::byte> out, Arena& arena) {
                      return DecodeShard(*own, shape, in, out, arena) ? std::optional(out.size()) : std::nullopt;
                    }});
  return absl::OkStatus();
}

absl::Status Pipeline::AddNamed(const std::string& name, const Json& settings, ChunkSpec& spec) {
  if (name == "vlen-utf8" || name == "vlen-bytes") {
    if (!std::exchange(spec.holds_views, false)) return BadMetadata(name);
    steps_.push_back(VariableStep(spec.count()));
    size_.reset();
    return absl::OkStatus();
  }
  // Stored bytes must never pass for views.
  if (spec.holds_views) return NotSupported(absl::StrCat("the codec ", Quoted(name), " on values of variable length"));
  SF_ASSIGN_OR_RETURN(steps_.emplace_back(), NamedStep(name, settings, size_));
  if (size_ && *size_ % spec.count() == 0 && *size_ != spec.bytes()) {
    spec.swapped_width = spec.element_size = *size_ / spec.count();
  }
  return absl::OkStatus();
}

absl::StatusOr<Pipeline> Pipeline::OfVersion2(const Json& array, const ChunkSpec& spec, bool is_big_endian) {
  Pipeline pipeline;
  ChunkSpec own = spec;
  pipeline.size_ = spec.bytes();
  const std::string order = array["order"].Text();
  if (order != "C" && order != "F") return BadMetadata("order");
  std::vector<uint64_t> reversed(spec.shape.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  if (order == "F") SF_RETURN_IF_ERROR(pipeline.AddTranspose(reversed, own));
  if (is_big_endian && spec.swapped_width > 1) pipeline.steps_.push_back(SwapStep(spec.swapped_width, spec.bytes()));
  std::vector<Json> codecs = array["filters"].Items();
  if (array["compressor"].exists()) codecs.push_back(array["compressor"]);
  for (const Json& codec : codecs) SF_RETURN_IF_ERROR(pipeline.AddNamed(codec["id"].Text(), codec, own));
  if (own.holds_views) return BadMetadata("filters");
  return pipeline;
}

absl::StatusOr<Pipeline> Pipeline::OfVersion3(const Json& codecs, ChunkSpec spec, int depth) {
  Pipeline pipeline;
  pipeline.size_ = spec.bytes();
  for (const Json& codec : codecs.Items()) {
    const std::string whole_name = codec.is_text() ? codec.Text() : codec["name"].Text();
    const std::string name(absl::StripPrefix(whole_name, "numcodecs."));
    const Json settings = codec["configuration"];
    if (name == "transpose") {
      const Shape order = ShapeIn(settings["order"]).value_or(Shape(spec.shape.size() + 1));
      SF_RETURN_IF_ERROR(pipeline.AddTranspose({order.begin(), order.end()}, spec));
    } else if (name == "sharding_indexed") {
      SF_RETURN_IF_ERROR(pipeline.AddSharding(settings, spec, depth));
      spec.holds_views = false;
    } else if (name != "bytes") {
      SF_RETURN_IF_ERROR(pipeline.AddNamed(name, settings, spec));
    } else if (settings["endian"].Text() == "big" && spec.swapped_width > 1) {
      pipeline.steps_.push_back(SwapStep(spec.swapped_width, spec.bytes()));
    }
  }
  if (spec.holds_views || codecs.Items().empty()) return BadMetadata("codecs");
  return pipeline;
}

absl::Status Pipeline::Decode(StoredBytes stored, std::span<std::byte> out, Arena& arena) const {
  std::array<Buffer, 2> stages;
  StoredBytes data = stored;
  for (size_t i = steps_.size(); i-- > 0;) {
    const CodecStep& step = steps_[i];
    std::span<std::byte> room;
    std::optional<size_t> size;
    // Where the size is not known, a failure may only mean that there was too little room.
    for (uint64_t guess = 4 * data.size() + (64 << 10);
         !size && (room.empty() || (!step.size && guess <= kLargestStage)); guess *= 4) {
      room = i == 0 ? out : stages[i % 2].Ensure(step.size.value_or(guess));
      size = step.undo(data, room, arena);
    }
    if (!size || *size != step.size.value_or(*size)) {
      return DataLoss("its ", step.name, " data is not sound, or not of its size");
    }
    data = room.first(*size);
  }
  if (data.size() != out.size()) {
    return DataLoss("it holds ", CountOf(data.size(), "byte"), " in place of ", FormatCount(out.size()));
  }
  if (steps_.empty()) std::ranges::copy(data, out.begin());
  return absl::OkStatus();
}

std::string Pipeline::Names() const {
  const std::string names =
      absl::StrJoin(steps_, ", ", [](std::string* out, const CodecStep& step) { *out += Printable(step.name); });
  if (sharding_ != nullptr) return absl::StrCat(names, " of ", sharding_->codecs.Names());
  return names.empty() ? "none" : names;
}

absl::StatusOr<ByteSpan> ShardingCodec::PlaceOfIndex(uint64_t shard_size) const {
  const uint64_t size = *index_codecs.stored_size();
  if (size > shard_size) return DataLoss("it is shorter than its index");
  return ByteSpan{index_is_first ? 0 : shard_size - size, size};
}

absl::StatusOr<ShardingCodec::Index> ShardingCodec::DecodeIndex(StoredBytes stored, uint64_t shard_size) const {
  Index index(SaturatingProduct(grid));
  Arena unused;
  SF_RETURN_IF_ERROR(About("its index", index_codecs.Decode(stored, std::as_writable_bytes(std::span(index)), unused)));
  const auto is_outside = [&](ByteSpan chunk) {
    return !IsAbsent(chunk) && SaturatingAdd(chunk.offset, chunk.size) > shard_size;
  };
  if (std::ranges::any_of(index, is_outside)) return DataLoss("its index leads past its end");
  return index;
}

}  // namespace shardfeed::server
