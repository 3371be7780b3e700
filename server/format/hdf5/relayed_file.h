#ifndef SHARDFEED_SERVER_FORMAT_HDF5_RELAYED_FILE_H_
#define SHARDFEED_SERVER_FORMAT_HDF5_RELAYED_FILE_H_

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>

#include "server/format/helper_protocol.h"

namespace shardfeed::server::hdf5 {

// A file that has no descriptor, so that the daemon reads it for the helper. It ends the process if the daemon has
// gone.
class RelayedFile {
 public:
  RelayedFile(int socket, std::string name, uint64_t size) : socket_(socket), name_(std::move(name)), size_(size) {}

  // The bytes lie within the file.
  void Read(uint64_t offset, std::span<std::byte> out);

  // If `node` is a branch of a tree of chunks, has its children fetched together. Its addresses count from `base`.
  void HintChildren(std::span<const std::byte> node, uint64_t base) const;

 private:
  std::string Ask(uint64_t offset, uint64_t size) const;

  const int socket_;
  const std::string name_;
  const uint64_t size_;
  std::unordered_map<uint64_t, std::string> blocks_;
};

}  // namespace shardfeed::server::hdf5

#endif  // SHARDFEED_SERVER_FORMAT_HDF5_RELAYED_FILE_H_
