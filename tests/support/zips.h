#ifndef SHARDFEED_TESTS_SUPPORT_ZIPS_H_
#define SHARDFEED_TESTS_SUPPORT_ZIPS_H_

#include <zlib.h>

#include <cstdint>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"

namespace shardfeed::server {

// An archive of members that are stored as they are.
inline std::string ZipOf(const std::map<std::string, std::string>& members) {
  const auto bytes = [](auto... numbers) {
    return (std::string(reinterpret_cast<const char*>(&numbers), sizeof(numbers)) + ...);
  };
  std::string archive;
  std::string directory;
  for (const auto& [name, contents] : members) {
    const auto size = static_cast<uint32_t>(contents.size());
    const auto checksum = static_cast<uint32_t>(crc32(0, reinterpret_cast<const Bytef*>(contents.data()), size));
    const std::string common =
        bytes(uint16_t{20}, uint64_t{0}, checksum, size, size, static_cast<uint32_t>(name.size()));
    absl::StrAppend(&directory, "PK\1\2", bytes(uint16_t{20}), common, std::string(10, '\0'),
                    bytes(static_cast<uint32_t>(archive.size())), name);
    absl::StrAppend(&archive, "PK\3\4", common, name, contents);
  }
  const auto count = static_cast<uint16_t>(members.size());
  return absl::StrCat(archive, directory, "PK\5\6",
                      bytes(uint32_t{0}, count, count, static_cast<uint32_t>(directory.size()),
                            static_cast<uint32_t>(archive.size()), uint16_t{0}));
}

}  // namespace shardfeed::server

#endif  // SHARDFEED_TESTS_SUPPORT_ZIPS_H_
