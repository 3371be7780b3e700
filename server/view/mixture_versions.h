#ifndef SHARDFEED_SERVER_VIEW_MIXTURE_VERSIONS_H_
#define SHARDFEED_SERVER_VIEW_MIXTURE_VERSIONS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "server/dataset/versions.h"

namespace shardfeed::server {

// A mixture's state holds one hash of its sources' versions. These lead back from that.

void RecordMixtureVersions(CacheFolder& cache, const std::vector<uint64_t>& versions);

// By that record, or else by trying up to 100,000 combinations, those in which the fewest sources differ from `newest`
// first.
std::optional<std::vector<uint64_t>> FindMixtureVersions(const CacheFolder& cache, uint64_t fingerprint,
                                                         std::vector<uint64_t> newest,
                                                         std::span<const std::shared_ptr<Versions>> sources,
                                                         Versions::Cancelled cancelled);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_VIEW_MIXTURE_VERSIONS_H_
