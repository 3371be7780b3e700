#ifndef SHARDFEED_TESTS_SUPPORT_TARS_H_
#define SHARDFEED_TESTS_SUPPORT_TARS_H_

#include <algorithm>
#include <string>

#include "absl/strings/str_format.h"

namespace shardfeed::server {

inline constexpr size_t kTarBlock = 512;

inline void SetTarChecksum(char* header) {
  std::fill_n(header + 148, 8, ' ');
  unsigned sum = 0;
  for (size_t i = 0; i < kTarBlock; ++i) sum += static_cast<unsigned char>(header[i]);
  absl::StrFormat("%06o", sum).copy(header + 148, 6);
}

inline std::string TarMemberOf(const std::string& name, const std::string& contents, char type = '0') {
  std::string header(kTarBlock, '\0');
  name.copy(header.data(), 100);
  absl::StrFormat("%011o", contents.size()).copy(&header[124], 11);
  header[156] = type;
  SetTarChecksum(header.data());
  return header + contents + std::string(-contents.size() % kTarBlock, '\0');
}

inline std::string TarEnd() { return std::string(kTarBlock, '\0'); }

}  // namespace shardfeed::server

#endif  // SHARDFEED_TESTS_SUPPORT_TARS_H_
