// libFuzzer's entry points. SHARDFEED_FUZZ names the target, and the first argument is a folder for its inputs.
#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "tests/fuzz/targets.h"

namespace {

const shardfeed::server::FuzzTarget& Target() {
  static const shardfeed::server::FuzzTarget target = [] {
    const absl::string_view name = absl::NullSafeStringView(std::getenv("SHARDFEED_FUZZ"));
    for (const shardfeed::server::FuzzTarget& each : shardfeed::server::FuzzTargets()) {
      if (name == each.name) return each;
    }
    std::abort();
  }();
  return target;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  int number = 0;
  for (const std::string& seed : Target().seeds()) {
    if (*argc > 1) std::ofstream(absl::StrCat((*argv)[1], "/seed-", number++), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Target().run({reinterpret_cast<const char*>(data), size});
  return 0;
}
