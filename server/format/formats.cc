#include "server/format/formats.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/arrow/arrow_format.h"
#include "server/format/files/files_format.h"
#include "server/format/hdf5/hdf5_format.h"
#include "server/format/megatron/megatron_format.h"
#include "server/format/numpy/numpy_formats.h"
#include "server/format/parquet/parquet_format.h"
#include "server/format/tar/tar_format.h"
#include "server/format/text/text_formats.h"
#include "server/format/zarr/zarr_format.h"

namespace shardfeed::server {

std::span<const Format* const> AllFormats() {
  // Add to the end: options' keys hold a format's place. The first is taken for a file that gives no hint.
  static const auto formats = std::to_array<const Format*>({
      &Hdf5Format(),
      &NpyFormat(),
      &RawFormat(),
      &JsonLinesFormat(),
      &CsvFormat(),
      &TsvFormat(),
      &LinesFormat(),
      &ParquetFormat(),
      &ArrowFormat(),
      &MegatronFormat(),
      &TarFormat(),
      &FilesFormat(),
      &NpzFormat(),
      &ZarrFormat(),
  });
  return formats;
}

FormatId IdOf(const Format& format) {
  const std::span<const Format* const> all = AllFormats();
  return static_cast<FormatId>(std::find(all.begin(), all.end(), &format) - all.begin());
}

absl::StatusOr<FormatId> ParseFormat(absl::string_view name) {
  for (const Format* format : AllFormats()) {
    if (absl::EqualsIgnoreCase(format->name(), name)) return IdOf(*format);
  }
  return InvalidArgument(Quoted(name), " is not a format; choose from ", FormatNames());
}

std::string SaveWithFormat(const Shard& shard) {
  return absl::StrCat(ToWire(IdOf(shard.format())), ToWire(shard.format().IndexVersion()), shard.Save());
}

absl::StatusOr<std::unique_ptr<const Shard>> LoadWithFormat(const Opening& opening, absl::string_view saved) {
  uint8_t id = 0;
  std::string version;
  const bool is_current = TakeWire(saved, id) && TakeWire(saved, version) && id < AllFormats().size() &&
                          version == AllFormats()[id]->IndexVersion();
  return is_current ? AllFormats()[id]->Load(opening, saved) : nullptr;
}

std::string FormatNames() {
  return absl::StrJoin(AllFormats(), ", ",
                       [](std::string* out, const Format* each) { absl::StrAppend(out, each->name()); });
}

}  // namespace shardfeed::server
