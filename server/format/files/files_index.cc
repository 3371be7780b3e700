#include "server/format/files/files_index.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"

namespace shardfeed::server {
namespace {

bool IsInSubfolder(absl::string_view path) { return absl::StrContains(path, '/'); }

}  // namespace

bool IsPictureName(absl::string_view name) {
  constexpr auto kEndings =
      std::to_array<absl::string_view>({".jpg", ".jpeg", ".png", ".webp", ".ppm", ".bmp", ".pgm", ".tif", ".tiff"});
  return std::ranges::any_of(kEndings, [name](absl::string_view end) { return absl::EndsWithIgnoreCase(name, end); });
}

void FilesIndex::Add(const FolderListing& listing, uint64_t entry, TableWriter<Row>& rows, StableHash& hash) {
  const absl::string_view path = listing.PathOf(entry);
  const uint64_t size = listing.BytesOf(entry).size;
  rows.Add({entry, std::ssize(classes) - 1});
  hash.AddText(path).AddNumber(size).AddNumber(classes.size());
  bytes += size;
  shortest = std::min(shortest, size);
  longest = std::max(longest, size);
  path_bytes += path.size();
  longest_path = std::max<uint64_t>(longest_path, path.size());
}

FilesIndex FilesIndex::Build(const FolderListing& listing, TableWriter<Row>& rows) {
  constexpr uint64_t kMostFilesForPicture = 4;      // Each may have a caption, boxes and the like beside it.
  std::array<std::array<uint64_t, 2>, 2> counts{};  // By whether it is a picture, and whether it is in a subfolder.
  for (uint64_t i = 0; i < listing.size(); ++i) {
    if (!listing.IsFolder(i)) {
      ++counts[IsPictureName(listing.PathOf(i)) ? 1 : 0][IsInSubfolder(listing.PathOf(i)) ? 1 : 0];
    }
  }
  const uint64_t pictures = counts[1][0] + counts[1][1];
  FilesIndex index{.are_pictures = pictures * kMostFilesForPicture >= pictures + counts[0][0] + counts[0][1]};
  const auto [at_top, below] = counts[index.are_pictures ? 1 : 0];
  const bool has_classes = below > at_top;

  StableHash checksum;
  for (uint64_t i = 0; i < listing.size(); ++i) {
    const absl::string_view path = listing.PathOf(i);
    if (listing.IsFolder(i)) {
      if (has_classes && std::ranges::count(path, '/') == 1) {
        index.classes.emplace_back(path.substr(0, path.size() - 1));
      }
      continue;
    }
    if (IsInSubfolder(path) != has_classes || (index.are_pictures && !IsPictureName(path))) {
      if (index.left_out++ == 0) index.first_left_out = std::string(path);
      continue;
    }
    index.Add(listing, i, rows, checksum);
  }
  index.checksum = checksum.value();
  return index;
}

}  // namespace shardfeed::server
