#include "server/format/array/filters.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "common/status.h"
#include "common/text.h"
#include "server/format/array/codecs.h"

namespace shardfeed::server {
namespace {

struct Known {
  uint32_t id;
  const char* name;
  Codec decode = nullptr;
};

constexpr auto kKnown = std::to_array<Known>({
    {kGzipFilter, "gzip", DecodeGzip},
    {kShuffleFilter, "shuffle", Unshuffle},
    {kFletcher32Filter, "fletcher32"},
    {kSzipFilter, "szip", DecodeSzip},
    {5, "n-bit"},
    {6, "scale-offset"},
    {307, "bzip2"},
    {kLzfFilter, "lzf", DecodeLzf},
    {kBloscFilter, "blosc", DecodeBlosc},
    {kLz4Filter, "lz4", DecodeLz4},
    {32008, "bitshuffle"},
    {32013, "zfp"},
    {kZstdFilter, "zstd", DecodeZstd},
    {32026, "blosc2"},
});

const Known* Find(uint32_t id) {
  const auto found = std::find_if(kKnown.begin(), kKnown.end(), [id](const Known& known) { return known.id == id; });
  return found == kKnown.end() ? nullptr : &*found;
}

}  // namespace

bool IsFastFilter(uint32_t id) {
  return id == kFletcher32Filter || (Find(id) != nullptr && Find(id)->decode != nullptr);
}

std::string FilterName(const Filter& filter) {
  constexpr uint32_t kFirstPlugIn = 256;
  const Known* known = Find(filter.id);
  if (known != nullptr && (IsFastFilter(filter.id) || filter.id < kFirstPlugIn)) return known->name;
  const std::string name = known != nullptr ? known->name : Printable(filter.name.substr(0, filter.name.find(';')));
  return name.empty() ? absl::StrCat("filter ", filter.id) : absl::StrCat(name, " (filter ", filter.id, ")");
}

absl::Status ChunkDecoder::Decode(std::span<const Filter> filters, uint32_t skipped_filters,
                                  std::span<const std::byte> stored, std::span<std::byte> out) {
  const auto applied = [&](size_t i) { return (skipped_filters >> i & 1) == 0; };
  size_t last_undone = 0;
  while (last_undone < filters.size() && !applied(last_undone)) ++last_undone;

  // Between two filters the data can be a little larger than at the end: a checksum, or compression that failed.
  const size_t stage_limit = out.size() + out.size() / 8 + 1024;
  std::span<const std::byte> data = stored;
  size_t stage = 0;
  for (size_t i = filters.size(); i-- > 0;) {
    if (!applied(i)) continue;
    if (!IsFastFilter(filters[i].id)) return DataLoss("it needs ", FilterName(filters[i]));
    if (filters[i].id == kFletcher32Filter) {
      if (!HasValidFletcher32(data)) return DataLoss("its Fletcher32 checksum is wrong");
      data = data.first(data.size() - 4);
      continue;
    }
    const std::span<std::byte> target = i == last_undone ? out : stages_[stage++ % 2].Ensure(stage_limit);
    const std::optional<size_t> size = Find(filters[i].id)->decode(filters[i].parameters, data, target);
    if (!size) {
      return DataLoss("it is not ", FilterName(filters[i]), " data of ", CountOf(out.size(), "byte"));
    }
    data = target.first(*size);
  }
  if (data.size() != out.size()) {
    return DataLoss("it holds ", CountOf(data.size(), "byte"), " in place of ", FormatCount(out.size()));
  }
  if (data.data() != out.data()) std::memcpy(out.data(), data.data(), out.size());
  return absl::OkStatus();
}

}  // namespace shardfeed::server
