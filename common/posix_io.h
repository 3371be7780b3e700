// Reads and writes that go on after a short count or a signal. Each returns false and sets errno when it fails.
#ifndef SHARDFEED_COMMON_POSIX_IO_H_
#define SHARDFEED_COMMON_POSIX_IO_H_

#include <cstddef>
#include <cstdint>
#include <span>

namespace shardfeed {

// The end of the file is the error ENODATA.
bool ReadAllAt(int descriptor, uint64_t offset, std::span<std::byte> out);
bool ReadAll(int descriptor, std::span<std::byte> out);

bool WriteAll(int descriptor, std::span<const std::byte> bytes);

}  // namespace shardfeed

#endif  // SHARDFEED_COMMON_POSIX_IO_H_
