#ifndef SHARDFEED_SERVER_FORMAT_HDF5_DRIVER_H_
#define SHARDFEED_SERVER_FORMAT_HDF5_DRIVER_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/format/hdf5/library.h"

namespace shardfeed::server::hdf5 {

// A helper's link to the world: libhdf5's file driver, which borrows descriptors from the daemon and takes no locks,
// and the limits that end the process if the library loops or allocates without end. Must outlive its files.
class Driver {
 public:
  struct Range {
    uint64_t offset;
    uint64_t size;
  };

  explicit Driver(int socket);
  Driver(const Driver&) = delete;

  // Sets the limits for a request, and lifts the one on time after it.
  void BeginRequest(uint64_t work_bytes);
  static void EndRequest();

  // Says that work that must end has got further, which restarts the time limit.
  void NoteProgress(uint64_t items = 1);

  absl::StatusOr<Id> OpenFile(const std::string& name);

  // Where a chunk lies, found by asking for it and noting the read. The library's own queries are slow and in some
  // versions wrong. Nothing if the chunk can't be found.
  std::optional<Range> LocateChunk(hid_t dataset, const hsize_t* corner, uint32_t& skipped_filters);

  // libhdf5 reads a virtual dataset's source as fill values if it can't open it. This tells whether that happened.
  absl::Status CheckSourcesOpened() const;

  // Whether a file opened for this request says that a writer has it. With no locks, the library opens it anyway.
  bool saw_write_mark() const { return saw_write_mark_; }

  size_t files_opened() const { return opened_.size(); }

  // Call when all files have been closed.
  void ForgetFiles() { opened_.clear(); }

 private:
  struct File;
  struct Opened {
    int handles = 0;
    bool holds_elements = false;
  };

  static H5FD_t* Open(const char* name, unsigned flags, hid_t access, haddr_t largest_address);
  static herr_t Read(H5FD_t* base, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size, void* out);

  const int socket_;
  Id access_;
  std::map<std::string, Opened> opened_;
  bool saw_write_mark_ = false;
  bool locating_ = false;
  std::optional<Range> located_;
  std::chrono::seconds time_limit_{0};
  std::chrono::steady_clock::time_point last_progress_;
  uint64_t items_ = 0;
  uint64_t bytes_that_count_ = 0;  // Reading counts as progress, but not for ever.
};

}  // namespace shardfeed::server::hdf5

#endif  // SHARDFEED_SERVER_FORMAT_HDF5_DRIVER_H_
