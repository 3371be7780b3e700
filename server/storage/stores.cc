#include "server/storage/stores.h"

#include <array>

#include "server/storage/http/http_store.h"
#include "server/storage/s3/s3_store.h"

namespace shardfeed::server {

std::span<const StoreKind> AllStores() {
  static constexpr auto kStores = std::to_array<StoreKind>({
      {"https", MakeHttpStore},
      {"http", MakeHttpStore},
      {"s3", MakeS3Store},
  });
  return kStores;
}

}  // namespace shardfeed::server
