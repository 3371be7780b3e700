#include "server/storage/stores.h"

#include <array>

#include "server/storage/gcs/gcs_store.h"
#include "server/storage/http/http_store.h"
#include "server/storage/hub/hub_store.h"
#include "server/storage/s3/s3_store.h"

namespace shardfeed::server {

std::span<const StoreKind> AllStores() {
  static const std::array stores = {S3Kind(), GcsKind(), HubKind(), HttpKind()};
  return stores;
}

std::optional<absl::StatusOr<ModelFiles>> FetchModel(const std::string& name, std::span<const absl::string_view> files,
                                                     Network& network) {
  for (const StoreKind& kind : AllStores()) {
    if (kind.fetch_model == nullptr) continue;
    if (auto found = kind.fetch_model(name, files, network)) return found;
  }
  return std::nullopt;
}

}  // namespace shardfeed::server
