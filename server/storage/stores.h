// The table of stores.
#ifndef SHARDFEED_SERVER_STORAGE_STORES_H_
#define SHARDFEED_SERVER_STORAGE_STORES_H_

#include <memory>
#include <span>

#include "absl/strings/string_view.h"

namespace shardfeed::server {

class HttpClient;
class Store;
struct RemoteSettings;

struct StoreKind {
  absl::string_view scheme;
  // Both arguments outlive the store.
  std::unique_ptr<Store> (*make)(const RemoteSettings& settings, HttpClient& client);
};

std::span<const StoreKind> AllStores();

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_STORES_H_
