// The wheel's bin/NAME. It is static, and runs libexec/NAME with the loader and the libraries in lib/, so that the
// program needs nothing from the host but its kernel.
#include <sys/auxv.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  // Not /proc/self/exe, since /proc may not be there.
  const char* const called = reinterpret_cast<const char*>(getauxval(AT_EXECFN));  // NOLINT(performance-no-int-to-ptr)
  const char* const self = realpath(called, nullptr);
  const char* const name = self == nullptr ? nullptr : std::strrchr(self, '/');
  if (name == nullptr) {
    std::fprintf(stderr, "%s: it can't find its own folder: %s; run it by its full path\n", called,
                 std::strerror(errno));
    return 1;
  }
  const std::string folder(self, name);
  const std::string loader = folder + "/../lib/ld.so";
  const std::string program = folder + "/../libexec" + name;
  // The folder's own name may hold a ':', which would split the path.
  std::vector<const char*> words = {loader.c_str(), "--inhibit-cache", "--library-path", "$ORIGIN/../lib", "--argv0",
                                    self,           program.c_str()};
  for (int i = 1; i < argc; ++i) words.push_back(argv[i]);
  words.push_back(nullptr);
  // What they name was built for the host's C library. `shardfeed launch` restores them for its ranks.
  for (const std::string variable : {"LD_PRELOAD", "LD_AUDIT"}) {
    if (const char* value = std::getenv(variable.c_str())) setenv(("SHARDFEED_HOST_" + variable).c_str(), value, 1);
    unsetenv(variable.c_str());
  }
  execv(loader.c_str(), const_cast<char* const*>(words.data()));
  std::fprintf(stderr, "%s: %s can't be run: %s; install the package again\n", name + 1, loader.c_str(),
               std::strerror(errno));
  return 1;
}
