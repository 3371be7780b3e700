// The table of stores.
#ifndef SHARDFEED_SERVER_STORAGE_STORES_H_
#define SHARDFEED_SERVER_STORAGE_STORES_H_

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/storage/remote/settings.h"

namespace shardfeed::server {

class Network;
class Store;
class StoreClient;

using ModelFiles = std::map<std::string, std::string>;  // Contents by name.

struct StoreKind {
  std::vector<absl::string_view> schemes;
  std::unique_ptr<Store> (*make)(StoreClient& client);  // Which outlives the store.
  std::vector<StoreKey> keys;
  absl::Status (*check)(const RemoteSettings& settings) = nullptr;  // That its keys go together.
  // For a store that has models. As FetchModel.
  std::optional<absl::StatusOr<ModelFiles>> (*fetch_model)(const std::string& name,
                                                           std::span<const absl::string_view> files,
                                                           Network& network) = nullptr;
};

std::span<const StoreKind> AllStores();

// Those of a model's small files that it has. Nothing if no store has names of that form.
std::optional<absl::StatusOr<ModelFiles>> FetchModel(const std::string& name, std::span<const absl::string_view> files,
                                                     Network& network);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_STORES_H_
