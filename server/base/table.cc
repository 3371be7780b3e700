#include "server/base/table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "common/posix_io.h"
#include "common/status.h"

namespace shardfeed::server {
namespace {

// A file has the items, and then a checksum of its key and them. Smaller tables are not worth a mapping.
constexpr uint64_t kLeastMappedBytes = 16 << 10;
constexpr uint64_t kChecksumBytes = sizeof(uint64_t);

std::span<std::byte> WritableBytes(std::string& text) { return std::as_writable_bytes(std::span(text)); }

std::optional<TableBytes> MapOrRead(int file, uint64_t size) {
  void* const address = size < kLeastMappedBytes ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0);
  if (address != MAP_FAILED) {
    return TableBytes{{static_cast<const char*>(address), size},
                      std::shared_ptr<void>(address, [size](void* mapped) { munmap(mapped, size); })};
  }
  std::string bytes(size, '\0');
  if (!ReadAllAt(file, 0, WritableBytes(bytes))) return std::nullopt;
  return TableBytes::InMemory(std::move(bytes));
}

}  // namespace

TableBytes TableBytes::InMemory(std::string bytes) {
  bytes.shrink_to_fit();
  auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

std::optional<TableBytes> OpenTableBytes(const CacheFolder& folder, const TableName& name) {
  constexpr uint64_t kBytesAtOnce = 256 << 10;
  const Descriptor file(open(folder.PathOf(name.name, "table").c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info {};
  if (!file.valid() || fstat(file.get(), &info) != 0 || info.st_size < off_t{kChecksumBytes}) return std::nullopt;
  const uint64_t size = info.st_size - kChecksumBytes;
  StreamHash checksum;
  checksum.Add(name.key);
  std::string part;
  for (uint64_t at = 0; at < size; at += part.size()) {
    part.resize(std::min(kBytesAtOnce, size - at));
    if (!ReadAllAt(file.get(), at, WritableBytes(part))) return std::nullopt;
    checksum.Add(part);
  }
  uint64_t stored = 0;
  if (!ReadAllAt(file.get(), size, std::as_writable_bytes(std::span(&stored, 1))) || stored != checksum.value()) {
    return std::nullopt;
  }
  std::optional<TableBytes> table = MapOrRead(file.get(), size);
  if (table) table->is_stored = true;
  return table;
}

TableBytesWriter::TableBytesWriter(CacheFolder& folder, const TableName& name, Keep keep)
    : folder_(folder), path_(folder.PathOf(name.name, "table")), keep_(keep), is_in_memory_(path_.empty()) {
  checksum_.Add(name.key);
}

TableBytesWriter::~TableBytesWriter() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void TableBytesWriter::Spill() {
  if (!file_.valid()) {
    std::error_code ignored;  // Making the file fails too.
    std::filesystem::create_directories(path_.parent_path(), ignored);
    std::string name = path_.string() + ".XXXXXX";
    file_ = Descriptor(mkostemp(name.data(), O_CLOEXEC));
    if (!file_.valid()) return FallBackToMemory();
    keep_ == Keep::kNever ? void(unlink(name.c_str())) : void(temporary_ = std::move(name));
  }
  if (!WriteAll(file_.get(), WritableBytes(held_))) return FallBackToMemory();
  checksum_.Add(held_);
  written_ += held_.size();
  held_.clear();
}

void TableBytesWriter::FallBackToMemory() {
  folder_.NoteFailure(ErrnoText(errno));
  is_in_memory_ = true;
  held_.insert(0, written_, '\0');
  // Going on would serve wrong rows, and a disk that loses what it has just taken is past use.
  if (written_ > 0 && !ReadAllAt(file_.get(), 0, WritableBytes(held_).first(written_))) std::abort();
}

TableBytes TableBytesWriter::Finish() {
  is_in_memory_ |= keep_ != Keep::kAlways && written_ + held_.size() < kLeastMappedBytes;
  if (!is_in_memory_) Spill();
  if (is_in_memory_) return TableBytes::InMemory(std::move(held_));
  const uint64_t checksum = checksum_.value();
  const bool is_stored = keep_ != Keep::kNever && WriteAll(file_.get(), std::as_bytes(std::span(&checksum, 1))) &&
                         rename(temporary_.c_str(), path_.c_str()) == 0;
  if (is_stored) temporary_.clear();
  std::optional<TableBytes> table = MapOrRead(file_.get(), written_);
  if (!table) {
    FallBackToMemory();
    return TableBytes::InMemory(std::move(held_));
  }
  table->is_stored = is_stored;
  return *std::move(table);
}

}  // namespace shardfeed::server
