#include "server/view/mixture_versions.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "server/base/cache_file.h"
#include "server/base/wire.h"
#include "server/view/selection.h"

namespace shardfeed::server {
namespace {

std::string RecordKey(uint64_t fingerprint) { return absl::StrCat("mixture 1\n", fingerprint); }

struct CombinationSearch {
  // Changes so many of the sources from `first` on. If that succeeds, `versions` are the answer.
  bool Try(size_t first, size_t changes) {
    if (tries_left == 0) return false;
    --tries_left;
    if (changes == 0) return MixtureFingerprint(versions) == fingerprint;
    for (size_t s = first; s + changes <= versions.size(); ++s) {
      const uint64_t newest = versions[s];
      for (const uint64_t other : candidates[s]) {
        versions[s] = other;
        if (other != newest && Try(s + 1, changes - 1)) return true;
      }
      versions[s] = newest;
    }
    return false;
  }

  uint64_t fingerprint;
  std::vector<uint64_t> versions;
  std::vector<std::vector<uint64_t>> candidates;
  uint64_t tries_left = 100'000;
};

}  // namespace

void RecordMixtureVersions(CacheFolder& cache, const std::vector<uint64_t>& versions) {
  const std::string key = RecordKey(MixtureFingerprint(versions));
  if (const auto path = cache.PathOf(key, "manifest"); !ReadCacheFile(path, key)) {
    cache.Store(path, key, ToWire(versions));
  }
}

std::optional<std::vector<uint64_t>> FindMixtureVersions(const CacheFolder& cache, uint64_t fingerprint,
                                                         std::vector<uint64_t> newest,
                                                         std::span<const std::shared_ptr<Versions>> sources,
                                                         Versions::Cancelled cancelled) {
  if (MixtureFingerprint(newest) == fingerprint) return newest;
  const std::string key = RecordKey(fingerprint);
  const std::optional<std::string> stored = ReadCacheFile(cache.PathOf(key, "manifest"), key);
  if (std::vector<uint64_t> versions; stored && FromWire(*stored, versions)) return versions;
  CombinationSearch search{fingerprint, std::move(newest)};
  for (const std::shared_ptr<Versions>& source : sources) search.candidates.push_back(source->Candidates(cancelled));
  for (size_t changes = 1; changes <= sources.size(); ++changes) {
    if (search.Try(0, changes)) return search.versions;
  }
  return std::nullopt;
}

}  // namespace shardfeed::server
