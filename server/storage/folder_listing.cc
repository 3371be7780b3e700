#include "server/storage/folder_listing.h"

#include <algorithm>
#include <cstring>

#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

TableName ListingTable(const std::string& name, absl::string_view table, uint64_t hash) {
  return {absl::StrCat(name, "\n", table), absl::StrCat("listing 2\n", name, "\n", table, "\n", hash)};
}

bool IsListedBefore(absl::string_view a, absl::string_view b) {
  const size_t common = std::ranges::mismatch(a, b).in1 - a.begin();
  const auto key = [start = a.substr(0, common).rfind('/') + 1](absl::string_view path) {
    const size_t slash = path.find('/', start);
    return std::pair(slash != absl::string_view::npos, path.substr(0, slash));
  };
  return key(a) < key(b);
}

// Names end to end, since a folder may have millions.
class PackedNames {
 public:
  void Add(absl::string_view name) {
    starts_.push_back(text_.size());
    text_.append(name.data(), name.size()).push_back('\0');
  }

  void Sort() {
    std::ranges::sort(starts_, [this](size_t a, size_t b) { return std::strcmp(&text_[a], &text_[b]) < 0; });
  }

  size_t size() const { return starts_.size(); }
  const char* operator[](size_t i) const { return &text_[starts_[i]]; }

 private:
  std::string text_;
  std::vector<size_t> starts_;
};

}  // namespace

class FolderListing::Walker {
 public:
  Walker(FolderTree& tree, const std::string& name, CacheFolder& cache)
      : tree_(tree), name_(name), entries_(cache), text_(cache) {}

  absl::Status Walk(const std::string& folder) {
    constexpr int kDeepest = 32;
    constexpr size_t kStampsAtOnce = 1024;
    if (std::ranges::count(folder, '/') > kDeepest) {
      return FailedPrecondition(Printable(name_ + folder), ": folders nest too deep; remove the link that goes round");
    }
    SF_RETURN_IF_ERROR(Add({folder}));  // First, so that a name which comes meanwhile outdates the stamp.
    PackedNames files;
    PackedNames folders;
    SF_RETURN_IF_ERROR(tree_.ForEachName(folder, [&](absl::string_view name, bool is_folder) {
      (is_folder ? folders : files).Add(name);
      return true;
    }));
    files.Sort();
    folders.Sort();
    for (size_t first = 0; first < files.size(); first += kStampsAtOnce) {
      std::vector<std::string> paths(std::min(kStampsAtOnce, files.size() - first), folder);
      for (size_t i = 0; i < paths.size(); ++i) paths[i] += files[first + i];
      SF_RETURN_IF_ERROR(Add(paths));
    }
    for (size_t i = 0; i < folders.size(); ++i) SF_RETURN_IF_ERROR(Walk(absl::StrCat(folder, folders[i], "/")));
    return absl::OkStatus();
  }

  FolderListing Finish() {
    FolderListing listing;
    entries_.Add({bytes_, text_.size(), 0});
    listing.entries_ = entries_.Finish();
    listing.text_ = text_.Finish();
    listing.hash_ = StableHash()
                        .AddBytes(std::as_bytes(listing.entries_.items()))
                        .AddBytes(std::as_bytes(listing.text_.items()))
                        .value();
    return listing;
  }

 private:
  absl::Status Add(const std::vector<std::string>& paths) {
    SF_ASSIGN_OR_RETURN(const std::vector<FileStamp> stamps, tree_.StampsOf(paths));
    for (size_t i = 0; i < paths.size(); ++i) {
      entries_.Add({std::exchange(bytes_, bytes_ + stamps[i].size), text_.size(), stamps[i].modified});
      text_.AddAll(paths[i]);
      text_.Add('\0');
      text_.AddAll(stamps[i].remote);
    }
    return absl::OkStatus();
  }

  FolderTree& tree_;
  const std::string& name_;
  TableWriter<Entry> entries_;
  TableWriter<char> text_;
  uint64_t bytes_ = 0;
};

absl::StatusOr<FolderListing> FolderListing::Make(FolderTree& tree, const std::string& name, CacheFolder& cache) {
  Walker walker(tree, name, cache);
  SF_RETURN_IF_ERROR(walker.Walk(""));
  return walker.Finish();
}

std::optional<FolderListing> FolderListing::Load(const CacheFolder& cache, const std::string& name, uint64_t hash) {
  const auto entries = Table<Entry>::Open(cache, ListingTable(name, "entries", hash));
  const auto text = entries ? Table<char>::Open(cache, ListingTable(name, "paths", hash)) : std::nullopt;
  if (!text) return std::nullopt;
  FolderListing listing;
  std::tie(listing.entries_, listing.text_, listing.hash_) = std::tie(*entries, *text, hash);
  return listing;
}

void FolderListing::Save(CacheFolder& cache, const std::string& name) const {
  if (!cache.is_set() || Load(cache, name, hash_)) return;
  const auto copy = [&]<typename T>(absl::string_view what, const Table<T>& table) {
    constexpr size_t kItemsAtOnce = 4096;
    TableWriter<T> writer(cache, ListingTable(name, what, hash_), TableWriter<T>::Keep::kAlways);
    for (size_t i = 0; i < table.size(); i += kItemsAtOnce) {
      writer.AddAll(table.items().subspan(i, std::min(kItemsAtOnce, table.size() - i)));
    }
    writer.Finish();
  };
  copy("entries", entries_);
  copy("paths", text_);
}

FileStamp FolderListing::StampOf(uint64_t i) const {
  return {BytesOf(i).size, entries_[i].modified, std::string(TextOf(i).substr(PathOf(i).size() + 1))};
}

uint64_t FolderListing::LowerBound(absl::string_view path) const {
  return std::partition_point(
             entries_.begin(), entries_.begin() + size(),
             [&](const Entry& entry) { return IsListedBefore(PathOf(&entry - entries_.begin()), path); }) -
         entries_.begin();
}

uint64_t FolderListing::EntryAt(uint64_t byte) const {
  return std::ranges::upper_bound(entries_, byte, {}, &Entry::start) - entries_.begin() - 1;
}

}  // namespace shardfeed::server
