// Lists of fixed-width items that grow with the samples. A large one is a mapped file in the cache folder, whose pages
// the kernel can take back, so it takes nothing from --memory.
#ifndef SHARDFEED_SERVER_BASE_TABLE_H_
#define SHARDFEED_SERVER_BASE_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/handle.h"
#include "server/base/cache_folder.h"
#include "server/base/hash.h"

namespace shardfeed::server {

// A table's bytes, and what keeps them.
struct TableBytes {
  absl::string_view bytes;
  std::shared_ptr<const void> owner;
  bool is_stored = false;  // So that it can be opened again.

  static TableBytes InMemory(std::string bytes);
};

// What a table is called, and a key that differs whenever its items might.
struct TableName {
  std::string name;
  std::string key;
};

// Nothing if it is missing or damaged, or has another key.
std::optional<TableBytes> OpenTableBytes(const CacheFolder& folder, const TableName& name);

// Takes a table's bytes in order, and holds few of them at a time unless the folder fails.
class TableBytesWriter {
 public:
  enum class Keep : uint8_t { kNever, kIfLarge, kAlways };

  TableBytesWriter(CacheFolder& folder, const TableName& name, Keep keep);
  TableBytesWriter(const TableBytesWriter&) = delete;
  ~TableBytesWriter();

  void Append(absl::string_view bytes) {
    held_.append(bytes.data(), bytes.size());
    if (held_.size() >= kHeldBytes && !is_in_memory_) Spill();
  }
  TableBytes Finish();

 private:
  static constexpr size_t kHeldBytes = 256 << 10;

  void Spill();
  void FallBackToMemory();

  CacheFolder& folder_;
  const std::filesystem::path path_;
  const Keep keep_;
  bool is_in_memory_;
  std::string held_;
  StreamHash checksum_;
  std::string temporary_;
  Descriptor file_;
  uint64_t written_ = 0;
};

// Immutable, and cheap to copy.
template <typename T>
class Table {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Table() = default;
  explicit Table(TableBytes bytes) : bytes_(std::move(bytes)) {}

  static Table Of(std::span<const T> items) {
    return Table(TableBytes::InMemory({reinterpret_cast<const char*>(items.data()), items.size_bytes()}));
  }

  static std::optional<Table> Open(const CacheFolder& folder, const TableName& name) {
    std::optional<TableBytes> bytes = OpenTableBytes(folder, name);
    return bytes ? std::optional(Table(*std::move(bytes))) : std::nullopt;
  }

  // For a table that belongs to an index, which holds a small one itself: what to put there, and the way back.
  std::string Save() const { return bytes_.is_stored ? "" : absl::StrCat("+", bytes_.bytes); }
  static std::optional<Table> Load(const std::string& saved, const CacheFolder& folder, const TableName& name) {
    return saved.empty() ? Open(folder, name) : Table(TableBytes::InMemory(saved.substr(1)));
  }

  std::span<const T> items() const { return {begin(), size()}; }
  size_t size() const { return bytes_.bytes.size() / sizeof(T); }
  bool empty() const { return size() == 0; }
  const T* begin() const { return reinterpret_cast<const T*>(bytes_.bytes.data()); }
  const T* end() const { return begin() + size(); }
  const T& back() const { return end()[-1]; }
  const T& operator[](size_t i) const { return begin()[i]; }

 private:
  TableBytes bytes_;
};

template <typename T>
class TableWriter {
 public:
  using Keep = TableBytesWriter::Keep;

  // Without a name it lasts only as long as its copies.
  explicit TableWriter(CacheFolder& folder) : writer_(folder, {}, Keep::kNever) {}
  TableWriter(CacheFolder& folder, const TableName& name, Keep keep) : writer_(folder, name, keep) {}

  uint64_t size() const { return size_; }

  void Add(const T& item) {
    writer_.Append({reinterpret_cast<const char*>(&item), sizeof(T)});
    ++size_;
  }
  void AddAll(std::span<const T> items) {
    writer_.Append({reinterpret_cast<const char*>(items.data()), items.size_bytes()});
    size_ += items.size();
  }
  Table<T> Finish() { return Table<T>(writer_.Finish()); }

 private:
  TableBytesWriter writer_;
  uint64_t size_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_TABLE_H_
