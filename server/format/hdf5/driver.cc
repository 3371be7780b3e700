#include "server/format/hdf5/driver.h"

#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>

#include <algorithm>
#include <cstring>

#include "common/arithmetic.h"
#include "common/posix_io.h"
#include "common/status.h"
#include "server/base/wire.h"
#include "server/format/hdf5/relayed_file.h"
#include "server/format/helper_protocol.h"

namespace shardfeed::server::hdf5 {
namespace {

// Its default action ends the process, even if the daemon is no more.
void SignalAfter(std::chrono::seconds processor_time) {
  const itimerval timer{{0, 0}, {processor_time.count(), 0}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

// From version 3 on, a superblock has flags that a writer sets on opening and clears on closing.
bool IsMarkedSuperblock(std::span<const std::byte> bytes) {
  return bytes.size() >= 12 && std::memcmp(bytes.data(), "\x89HDF\r\n\x1a\n", 8) == 0 && bytes[8] >= std::byte{3} &&
         bytes[11] != std::byte{0};
}

void LimitMemory([[maybe_unused]] uint64_t bytes) {
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // Their shadow memory counts too.
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_cur = std::min<rlim_t>(bytes, limit.rlim_max);
  setrlimit(RLIMIT_DATA, &limit);
#endif
}

}  // namespace

struct Driver::File : H5FD_t {
  Driver* driver;
  std::string name;
  Descriptor descriptor;
  haddr_t size;
  haddr_t end_of_addresses;
  std::optional<RelayedFile> relayed;  // In place of the descriptor.
};

Driver::Driver(int socket) : socket_(socket), access_(H5Pcreate(H5P_FILE_ACCESS)) {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  H5FD_class_t functions{};
#if H5_VERSION_GE(1, 13, 0)
  functions.version = H5FD_CLASS_VERSION;
  functions.value = 511;  // The last of those left for private use.
#endif
  functions.name = "shardfeed";
  functions.maxaddr = INT64_MAX;
  functions.fc_degree = H5F_CLOSE_WEAK;
  functions.fapl_size = sizeof(void*);
  functions.fapl_get = [](H5FD_t* file) {
    return std::memcpy(malloc(sizeof(void*)), &static_cast<File*>(file)->driver, sizeof(void*));
  };
  functions.open = Open;
  functions.close = [](H5FD_t* base) {
    const std::unique_ptr<File> file(static_cast<File*>(base));
    --file->driver->opened_[file->name].handles;
    return 0;
  };
  functions.cmp = [](const H5FD_t* a, const H5FD_t* b) {
    return static_cast<const File*>(a)->name.compare(static_cast<const File*>(b)->name);
  };
  functions.query = [](const H5FD_t*, auto* flags) {
    *flags = H5FD_FEAT_DATA_SIEVE;
    return 0;
  };
  functions.get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return static_cast<const File*>(file)->end_of_addresses; };
  functions.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t address) {
    static_cast<File*>(file)->end_of_addresses = address;
    return 0;
  };
  functions.get_eof = [](const H5FD_t* file, H5FD_mem_t) { return static_cast<const File*>(file)->size; };
  functions.read = Read;
  functions.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, size_t, const void*) { return -1; };
  Driver* const self = this;
  H5Pset_driver(access_.get(), H5FDregister(&functions), &self);

  // Room for the chunks of a band of rows, in a virtual dataset's sources too.
  H5Pset_cache(access_.get(), 0, 521, 16 << 20, 1);
}

H5FD_t* Driver::Open(const char* name, unsigned, hid_t access, haddr_t) {
  Driver* driver = *static_cast<Driver* const*>(H5Pget_driver_info(access));
  SendMessage(driver->socket_, MessageKind::kOpen, name);
  std::optional<HelperMessage> reply = ReceiveMessage<MessageKind>(driver->socket_, sizeof(OpenedFile));
  if (!reply) _exit(0);
  OpenedFile lent;
  if (!FromWire(reply->body, lent)) return nullptr;
  Opened& opened = driver->opened_[name];
  opened.holds_elements = lent.holds_elements || reply->descriptor_lost;
  if (!lent.is_relayed && !reply->descriptor.valid()) return nullptr;
  ++opened.handles;
  auto* file = new File{{}, driver, name, std::move(reply->descriptor), lent.size, 0};
  if (lent.is_relayed) file->relayed.emplace(driver->socket_, name, lent.size);
  return file;
}

herr_t Driver::Read(H5FD_t* base, H5FD_mem_t type, hid_t, haddr_t address, size_t size, void* out) {
  File& file = *static_cast<File*>(base);
  Driver& driver = *file.driver;
  if (driver.locating_ && type == H5FD_MEM_DRAW) {
    driver.located_ = {address, size};
    return 0;
  }
  if (size <= driver.bytes_that_count_) {
    driver.bytes_that_count_ -= size;
    driver.NoteProgress(0);
  }
  // The library reads metadata before it knows its size, so that may run past the end. Elements may not.
  const std::span<std::byte> bytes(static_cast<std::byte*>(out), size);
  const size_t present = std::min<uint64_t>(size, file.size - std::min(file.size, address));
  if (present < size && type == H5FD_MEM_DRAW) return -1;
  std::fill(bytes.begin() + static_cast<ptrdiff_t>(present), bytes.end(), std::byte{0});
  if (file.relayed) {
    file.relayed->Read(address, bytes.first(present));
    if (type == H5FD_MEM_BTREE) file.relayed->HintChildren(bytes, file.base_addr);
  } else if (!ReadAllAt(file.descriptor.get(), address, bytes.first(present))) {
    return -1;
  }
  driver.saw_write_mark_ |= type == H5FD_MEM_SUPER && IsMarkedSuperblock(bytes);
  return 0;
}

void Driver::BeginRequest(uint64_t work_bytes) {
  constexpr uint64_t kGiB = uint64_t{1} << 30;
  const uint64_t counted = std::min(work_bytes, 2 * kGiB);
  LimitMemory(kGiB + 8 * counted);
  saw_write_mark_ = false;
  time_limit_ = std::chrono::seconds(5 + 20 * counted / kGiB);
  bytes_that_count_ = SaturatingMultiply(work_bytes, 4);
  SignalAfter(time_limit_);
}

void Driver::EndRequest() { SignalAfter(std::chrono::seconds(0)); }

void Driver::NoteProgress(uint64_t items) {
  items_ += items;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_progress_ < std::chrono::milliseconds(250)) return;
  last_progress_ = now;
  SignalAfter(time_limit_);
  if (!SendMessage(socket_, MessageKind::kProgress, ToWire(std::exchange(items_, 0)))) _exit(0);
}

absl::StatusOr<Id> Driver::OpenFile(const std::string& name) {
  Id file(H5Fopen(name.c_str(), H5F_ACC_RDONLY, access_.get()));
  if (!file.valid()) return DataLoss(ExplainFailure());
  return file;
}

std::optional<Driver::Range> Driver::LocateChunk(hid_t dataset, const hsize_t* corner, uint32_t& skipped_filters) {
  std::byte never_written{};
  locating_ = true;
  located_.reset();
  const bool found = H5Dread_chunk(dataset, H5P_DEFAULT, corner, &skipped_filters, &never_written) >= 0;
  locating_ = false;
  return found ? located_ : std::nullopt;
}

absl::Status Driver::CheckSourcesOpened() const {
  for (const auto& [name, opened] : opened_) {
    if (opened.holds_elements && opened.handles == 0) {
      return DataLoss("its source ", name, " could not be opened; check that file, and the limit on open files");
    }
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server::hdf5
