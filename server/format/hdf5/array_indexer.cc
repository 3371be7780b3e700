#include "server/format/hdf5/array_indexer.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/wire.h"
#include "server/format/array/filters.h"

namespace shardfeed::server::hdf5 {
namespace {

using Coordinates = std::array<hsize_t, H5S_MAX_RANK>;

constexpr uint64_t kLargestAttribute = 1 << 20;

absl::Status Failed() { return DataLoss(ExplainFailure()); }

std::vector<Filter> ListFilters(hid_t properties) {
  std::vector<Filter> filters;
  for (int i = 0; i < H5Pget_nfilters(properties); ++i) {
    std::array<unsigned, 32> parameters{};
    std::array<char, 80> name{};
    size_t count = parameters.size();
    unsigned flags = 0;
    const auto id = static_cast<uint32_t>(
        H5Pget_filter2(properties, i, &flags, &count, parameters.data(), name.size() - 1, name.data(), nullptr));
    filters.push_back({id, {parameters.begin(), parameters.begin() + std::min(count, parameters.size())}, name.data()});
  }
  return filters;
}

// `get` is a function of the library that returns a name's length, and fills a buffer if it is given one.
template <typename Get>
std::string GetName(Get get) {
  std::string name(std::max<ssize_t>(0, get(nullptr, 0)), '\0');
  get(name.data(), name.size() + 1);
  return name;
}

bool IsUnlimited(hid_t selection) {
  Coordinates start{}, stride{}, count{}, block{};
  return H5Sget_select_type(selection) == H5S_SEL_HYPERSLABS && H5Sis_regular_hyperslab(selection) > 0 &&
         H5Sget_regular_hyperslab(selection, start.data(), stride.data(), count.data(), block.data()) >= 0 &&
         std::count(count.begin(), count.end(), H5S_UNLIMITED) + std::count(block.begin(), block.end(), H5S_UNLIMITED) >
             0;
}

// A virtual dataset's names write a percent sign twice.
std::string Unescape(std::string name) {
  for (size_t at = name.find("%%"); at != std::string::npos; at = name.find("%%", at + 1)) name.erase(at, 1);
  return name;
}

}  // namespace

struct ArrayIndexer::Draft {
  hid_t object;
  Id type;
  Id space;
  uint64_t object_address = 0;
  ElementType element = {};
  Array array = {};
  Placement placement = {};
  Encoding encoding = {};

  uint64_t bytes() const { return SaturatingProduct(array.shape, element.size); }
};

uint32_t ArrayIndexer::AddDataset(hid_t dataset, uint64_t object_address) {
  Draft draft{dataset, Id(H5Dget_type(dataset)), Id(H5Dget_space(dataset)), object_address};
  const absl::Status status = DescribeShapeAndType(draft);
  return Add(draft, status.ok() ? LocateDataset(draft) : status);
}

uint32_t ArrayIndexer::AddAttribute(hid_t attribute) {
  Draft draft{attribute, Id(H5Aget_type(attribute)), Id(H5Aget_space(attribute))};
  const absl::Status status = DescribeShapeAndType(draft);
  return Add(draft, status.ok() ? ReadAttribute(draft) : status);
}

uint32_t ArrayIndexer::AddProblem(const std::string& problem) {
  Draft draft{-1, Id(), Id()};
  return Add(draft, DataLoss(problem));
}

uint32_t ArrayIndexer::Add(Draft& draft, const absl::Status& status) {
  draft.encoding.problem = std::string(status.message());
  draft.encoding.element_size = draft.element.size;
  draft.encoding.members = std::move(draft.element.members);
  const auto [place, added] = encoding_numbers_.try_emplace(ToWire(draft.encoding), index_.encodings.size());
  if (added) index_.encodings.push_back(std::move(draft.encoding));
  draft.placement.encoding = place->second;
  index_.arrays.push_back(std::move(draft.array));
  index_.placements.push_back(draft.placement);
  return index_.arrays.size() - 1;
}

absl::Status ArrayIndexer::DescribeShapeAndType(Draft& draft) {
  if (!draft.type.valid() || !draft.space.valid()) return Failed();
  Coordinates sizes{};
  const int rank = H5Sget_simple_extent_dims(draft.space.get(), sizes.data(), nullptr);
  if (rank < 0) return Failed();
  draft.array.shape.assign(sizes.begin(), sizes.begin() + rank);
  if (H5Sget_simple_extent_type(draft.space.get()) == H5S_NULL) draft.array.shape = {0};
  draft.element = DescribeStored(draft.type.get(), index_.address_size);
  if (draft.element.size == 0 || draft.element.size > kMaxChunkBytes) {
    return DataLoss(ExplainDamage("bad element size"));
  }
  uint64_t bound = 2 * draft.element.size;  // Conversion may widen elements.
  for (const uint64_t size : draft.array.shape) bound = SaturatingMultiply(bound, std::max<uint64_t>(size, 1));
  if (bound <= kMaxArrayBytes) return absl::OkStatus();
  return DataLoss("its shape ", FormatShape(draft.array.shape),
                  " comes to 2^59 bytes or more, which can't be served; leave it out, or restore the file");
}

absl::Status ArrayIndexer::LocateDataset(Draft& draft) {
  if (draft.bytes() == 0) return absl::OkStatus();
  // Copying the properties would double the time for a million small arrays. After a user block, the library gives a
  // bogus offset to arrays that have none.
  if (!draft.element.needs_conversion && index_.heap_base == 0 && H5Dget_offset(draft.object) != HADDR_UNDEF) {
    return LocateContiguous(draft);
  }
  const Id properties(H5Dget_create_plist(draft.object));
  if (!properties.valid()) return Failed();
  const H5D_layout_t layout = H5Pget_layout(properties.get());
  if (layout == H5D_VIRTUAL) return LocateSources(draft, properties.get());
  if (layout == H5D_CHUNKED) return LocateChunks(draft, properties.get());
  if (H5Pget_external_count(properties.get()) > 0) return LocateExternal(draft, properties.get());
  if (draft.element.needs_conversion) {
    LeaveToHelper(draft, "unusual numbers");
  } else if (layout == H5D_COMPACT && draft.element.HasHeapValues()) {
    LeaveToHelper(draft, "compact variable-length values");
  } else if (H5Dget_storage_size(draft.object) == 0) {
    DescribeFill(draft, properties.get());
  } else if (layout == H5D_CONTIGUOUS) {
    return LocateContiguous(draft);
  } else {
    if (H5Dget_storage_size(draft.object) != draft.bytes()) return DataLoss(ExplainDamage("bad compact size"));
    std::string bytes(SaturatingProduct(draft.array.shape, H5Tget_size(draft.type.get())), '\0');
    const bool servable = std::any_of(draft.element.members.begin(), draft.element.members.end(),
                                      [](const Member& member) { return member.kind != ValueKind::kUnserved; });
    if (servable && H5Dread(draft.object, draft.type.get(), H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes.data()) < 0) {
      return Failed();
    }
    draft.element = DescribeInMemory(draft.type.get());
    KeepInline(draft, bytes);
  }
  return absl::OkStatus();
}

absl::Status ArrayIndexer::LocateContiguous(Draft& draft) {
  draft.encoding.storage = Storage::kContiguous;
  draft.placement.address = H5Dget_offset(draft.object);
  if (SaturatingAdd(draft.placement.address, draft.bytes()) > file_size_) {
    return DataLoss(ExplainDamage("its elements run past the end of the file"));
  }
  if (H5Dget_storage_size(draft.object) < draft.bytes()) return DataLoss(ExplainDamage("too few bytes are stored"));
  return absl::OkStatus();
}

absl::Status ArrayIndexer::LocateChunks(Draft& draft, hid_t properties) {
  const Shape& shape = draft.array.shape;
  Coordinates edge{};
  const int rank = H5Pget_chunk(properties, H5S_MAX_RANK, edge.data());
  if (rank < 1 || static_cast<size_t>(rank) != shape.size()) return DataLoss(ExplainDamage("bad chunk rank"));
  draft.encoding.chunk_shape.assign(edge.begin(), edge.begin() + rank);
  const uint64_t chunk_bytes = SaturatingProduct(draft.encoding.chunk_shape, draft.element.size);
  if (chunk_bytes == 0 || chunk_bytes > kMaxChunkBytes) {
    return DataLoss("its chunks are empty, or 4 GiB or larger; write it with smaller chunks");
  }
  draft.encoding.filters = ListFilters(properties);
  for (const Filter& filter : draft.encoding.filters) {
    if (IsFastFilter(filter.id)) continue;
    if (H5Zfilter_avail(static_cast<H5Z_filter_t>(filter.id)) <= 0) {
      return DataLoss("it needs ", FilterName(filter), ", which is not installed; set HDF5_PLUGIN_PATH to the folder ",
                      "of that filter's plug-in (the Python package hdf5plugin has most)");
    }
    LeaveToHelper(draft, FilterName(filter));
  }
  if (draft.element.needs_conversion) LeaveToHelper(draft, "unusual numbers");
  if (draft.encoding.storage == Storage::kHelper) return absl::OkStatus();

  hsize_t written = 0;
  if (H5Dget_num_chunks(draft.object, draft.space.get(), &written) < 0) return Failed();
  Shape grid;
  for (int d = 0; d < rank; ++d) grid.push_back(DivideRoundingUp(shape[d], edge[d]));
  const uint64_t places = SaturatingProduct(grid);
  draft.encoding.storage = Storage::kChunked;
  if (written < places) DescribeFill(draft, properties);
  if (draft.encoding.storage == Storage::kHelper) return absl::OkStatus();

  unsigned options = 0;
  H5Pget_chunk_opts(properties, &options);
  std::vector<Chunk> chunks;
  const auto probe = [&](uint64_t number) {
    Coordinates corner{};
    bool partial = false;
    for (uint64_t rest = number, d = rank; d-- > 0; rest /= grid[d]) {
      corner[d] = rest % grid[d] * edge[d];
      partial |= corner[d] + edge[d] > shape[d];
    }
    driver_.NoteProgress();
    uint32_t skipped = 0;
    const std::optional<Driver::Range> range = driver_.LocateChunk(draft.object, corner.data(), skipped);
    if (!range || range->size > kMaxChunkBytes) return;
    if (partial && (options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS) != 0) skipped = UINT32_MAX;
    chunks.push_back({number, range->offset, static_cast<uint32_t>(range->size), skipped});
  };
  if (places / 64 <= written + 1024) {
    for (uint64_t number = 0; number < places && chunks.size() < written; ++number) probe(number);
  } else if (written <= 8192) {
    // Too sparse to try every place. This query takes time in proportion to the chunks, and is only a hint.
    std::vector<uint64_t> numbers(written);
    for (hsize_t i = 0; i < written; ++i) {
      Coordinates corner{};
      H5Dget_chunk_info(draft.object, draft.space.get(), i, corner.data(), nullptr, nullptr, nullptr);
      for (int d = 0; d < rank; ++d) numbers[i] = numbers[i] * grid[d] + corner[d] / edge[d] % grid[d];
      driver_.NoteProgress();
    }
    std::sort(numbers.begin(), numbers.end());
    std::for_each(numbers.begin(), std::unique(numbers.begin(), numbers.end()), probe);
  }
  if (chunks.size() != written) {
    // After a full search, a chunk that is counted but not found would read as fill values.
    if (places / 64 <= written + 1024) return DataLoss(ExplainDamage("its index lists chunks that can't be found"));
    LeaveToHelper(draft, "very sparse chunks");
    return absl::OkStatus();
  }
  if (index_.chunks.size() + chunks.size() > UINT32_MAX) return DataLoss("the file has 2^32 chunks or more; split it");
  draft.placement.parts = {static_cast<uint32_t>(index_.chunks.size()), static_cast<uint32_t>(chunks.size())};
  index_.chunks.insert(index_.chunks.end(), chunks.begin(), chunks.end());
  return absl::OkStatus();
}

absl::Status ArrayIndexer::LocateExternal(Draft& draft, hid_t properties) {
  if (draft.element.needs_conversion) {
    return DataLoss("unusual numbers in external storage are not served; rewrite it with `h5repack -l CONTI`");
  }
  draft.encoding.storage = Storage::kExternal;
  draft.placement.parts.first = index_.outside.size();
  uint64_t rest = draft.bytes();
  for (int i = 0; i < H5Pget_external_count(properties) && rest > 0; ++i, ++draft.placement.parts.count) {
    std::array<char, 4097> name{};
    off_t offset = 0;
    hsize_t size = 0;
    if (H5Pget_external(properties, i, name.size() - 1, name.data(), &offset, &size) < 0) return Failed();
    index_.outside.push_back({name.data(), "", static_cast<uint64_t>(offset), std::min<uint64_t>(size, rest)});
    rest -= index_.outside.back().size;
  }
  return absl::OkStatus();
}

absl::Status ArrayIndexer::LocateSources(Draft& draft, hid_t properties) {
  size_t mappings = 0;
  if (H5Pget_virtual_count(properties, &mappings) < 0) return Failed();
  draft.placement.parts = {static_cast<uint32_t>(index_.outside.size()), static_cast<uint32_t>(mappings)};
  for (size_t i = 0; i < mappings; ++i) {
    driver_.NoteProgress();
    const Id here(H5Pget_virtual_vspace(properties, i));
    if (IsUnlimited(here.get())) {
      draft.placement.parts = {};
      return DataLoss("it is a virtual dataset that grows with its sources, so a missing one can't be told from the ",
                      "end; serve the source files themselves");
    }
    Outside& source = index_.outside.emplace_back(Outside{
        Unescape(GetName([&](char* name, size_t size) { return H5Pget_virtual_filename(properties, i, name, size); })),
        Unescape(
            GetName([&](char* name, size_t size) { return H5Pget_virtual_dsetname(properties, i, name, size); }))});
    if (source.file == ".") source.file.clear();
    const Id there(H5Pget_virtual_srcspace(properties, i));
    Coordinates first{}, last{};
    if (H5Sget_select_type(there.get()) == H5S_SEL_ALL) {
      source.size = H5Sget_select_npoints(here.get());
    } else if (H5Sget_select_bounds(there.get(), first.data(), last.data()) >= 0) {
      for (int d = 0; d < H5Sget_simple_extent_ndims(there.get()); ++d) source.least_shape.push_back(last[d] + 1);
    }
  }
  LeaveToHelper(draft, "virtual dataset");
  return absl::OkStatus();
}

absl::Status ArrayIndexer::ReadAttribute(Draft& draft) {
  const Id memory_type = MemoryType(draft.type.get());
  draft.element = DescribeInMemory(memory_type.get());
  const std::vector<Member>& members = draft.element.members;
  const bool is_text = H5Tis_variable_str(memory_type.get()) > 0;
  if (draft.bytes() == 0 || (members.size() == 1 && members[0].kind == ValueKind::kUnserved)) return absl::OkStatus();
  const auto too_large = [] { return DataLoss("attributes of over 1 MiB are not served; store it as a dataset"); };
  if (draft.bytes() > kLargestAttribute) return too_large();
  if (!is_text && draft.element.HasHeapValues()) {
    return DataLoss("attributes with variable-length rows or members are not served; store it as a dataset");
  }
  std::string bytes(draft.bytes(), '\0');
  if (H5Aread(draft.object, memory_type.get(), bytes.data()) < 0) return Failed();
  if (is_text) {  // Kept at a fixed size, so that reading it needs no heap.
    std::vector<std::string> texts(bytes.size() / sizeof(char*));
    size_t longest = 1;
    for (size_t i = 0; i < texts.size(); ++i) {
      char* text = nullptr;
      std::memcpy(&text, &bytes[i * sizeof(char*)], sizeof(char*));
      if (text != nullptr) texts[i] = text;
      H5free_memory(text);
      longest = std::max(longest, texts[i].size());
    }
    if (longest * texts.size() > kLargestAttribute) return too_large();
    bytes.clear();
    for (const std::string& text : texts) bytes.append(text).append(longest - text.size(), '\0');
    draft.element = {longest, {{.kind = ValueKind::kStringToNull, .dtype = DType::kString, .size = longest}}};
  }
  KeepInline(draft, bytes);
  return absl::OkStatus();
}

void ArrayIndexer::KeepInline(Draft& draft, const std::string& bytes) {
  draft.encoding.storage = Storage::kInline;
  draft.placement.address = index_.inline_bytes.size();
  index_.inline_bytes += bytes;
}

void ArrayIndexer::LeaveToHelper(Draft& draft, std::string reason) {
  if (draft.encoding.storage == Storage::kHelper) return;
  draft.encoding.storage = Storage::kHelper;
  draft.encoding.helper_reason = std::move(reason);
  draft.placement.address = draft.object_address;
  draft.element = DescribeInMemory(MemoryType(draft.type.get()).get());
}

// With no fill value, or one that is never written, the library leaves h5py's zeroed output as it is.
void ArrayIndexer::DescribeFill(Draft& draft, hid_t properties) {
  H5D_fill_value_t defined = H5D_FILL_VALUE_UNDEFINED;
  H5D_fill_time_t time = H5D_FILL_TIME_NEVER;
  H5Pfill_value_defined(properties, &defined);
  H5Pget_fill_time(properties, &time);
  if (defined != H5D_FILL_VALUE_USER_DEFINED || time == H5D_FILL_TIME_NEVER) return;
  std::string fill(draft.element.size, '\0');
  if (draft.element.HasHeapValues() || H5Tget_size(draft.type.get()) != fill.size() ||
      H5Pget_fill_value(properties, draft.type.get(), fill.data()) < 0) {
    LeaveToHelper(draft, "a variable-length fill value");
  } else if (fill.find_first_not_of('\0') != std::string::npos) {
    draft.encoding.fill = std::move(fill);
  }
}

}  // namespace shardfeed::server::hdf5
