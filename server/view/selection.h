#ifndef SHARDFEED_SERVER_VIEW_SELECTION_H_
#define SHARDFEED_SERVER_VIEW_SELECTION_H_

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/dataset/subset/weighting.h"
#include "server/view/view.h"
#include "shardfeed/batching.h"

namespace shardfeed::server {

// What a request reads: one dataset through its view, or each source of a mixture through the same. Immutable.
struct Selection {
  struct Source {
    std::string name;
    std::shared_ptr<const ResolvedView> view;
    uint64_t first_id = 0;  // A sample's id is this plus its id in the source.
  };

  using Datasets = std::map<std::string, std::shared_ptr<const Dataset>>;
  // Fills in the dataset of each name.
  using Find = absl::FunctionRef<absl::Status(Datasets&)>;

  // `declared` is the dataset's configuration, if that is a mixture. Errors name the dataset or the source.
  static absl::StatusOr<Selection> Resolve(const std::string& dataset, const View& view, const Batching& batching,
                                           const std::optional<DatasetConfig>& declared, Find find,
                                           const Encoders* encoders);

  // The first source's, which differs from the others' only in its data.
  const ResolvedView& lead() const { return *sources[0].view; }
  bool is_mixture() const { return !mixture.sources.empty(); }

  size_t SourceOf(uint64_t id) const;
  std::vector<uint64_t> FirstIds() const;  // Empty unless it is a mixture.
  uint64_t samples() const;
  Schema Describe() const;
  uint64_t Identity() const;

  // Of what turns text into ids. Nothing if nothing does.
  std::optional<uint64_t> EncodersHash() const;
  std::vector<uint64_t> Versions() const;  // By source.

  // "dataset 'NAME'", to start an error with.
  std::string Subject() const;

  std::string name;             // kUnnamedMixture for a mixture that the request itself gives.
  std::vector<Source> sources;  // By name.
  Mixture mixture;
  ShuffleSettings shuffle;
  std::optional<Weighting> weighting;  // Of each source.
};

// What a mixture's state holds of its sources' versions.
uint64_t MixtureFingerprint(std::span<const uint64_t> versions);

inline constexpr char kUnnamedMixture[] = "(mixed)";

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_VIEW_SELECTION_H_
