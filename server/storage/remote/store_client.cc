#include "server/storage/remote/store_client.h"

#include "common/status.h"
#include "common/text.h"
#include "server/storage/remote/store.h"
#include "server/storage/stores.h"

namespace shardfeed::server {
namespace {

constexpr char kRefusalMark[] = "shardfeed/refusal";

}  // namespace

StoreClient::StoreClient(RemoteSettings settings, Network& network)
    : settings_(std::move(settings)), network_(network) {
  for (const StoreKind& kind : AllStores()) {
    const std::shared_ptr<Store> store = kind.make(*this);
    for (const absl::string_view scheme : kind.schemes) stores_.emplace(scheme, store);
  }
}

StoreClient::~StoreClient() = default;

HttpRequest StoreClient::RequestTo(Url url) const {
  constexpr uint64_t kLargestAnswer = 1 << 20;
  return {.url = std::move(url),
          .ca_file = settings_.ca_file.value_or(""),
          .timeout = std::chrono::seconds(settings_.timeout_seconds),
          .body_limit = kLargestAnswer};
}

Revisions StoreClient::revisions() const {
  Revisions all;
  for (const auto& [scheme, store] : stores_) all.merge(store->revisions());
  return all;
}

bool StoreClient::IsRefusal(const absl::Status& status) { return status.GetPayload(kRefusalMark).has_value(); }

absl::StatusOr<HttpResponse> StoreClient::Send(const Url& subject, const HttpRequest& request, Check check,
                                               const std::function<bool()>& is_wanted, Redirect* redirect) {
  const std::string name = Printable(subject.name());
  const std::unique_ptr<Store::Call> call = StoreOf(request.url).Begin();
  const auto prepare = [&]() -> absl::StatusOr<HttpRequest> {
    HttpRequest prepared = request;
    prepared.timeout = std::chrono::seconds(settings_.timeout_seconds);
    prepared.ca_file = settings_.ca_file.value_or("");
    SF_RETURN_IF_ERROR(About(name, call->Authorize(prepared)));
    return prepared;
  };
  while (true) {
    bool goes_again = false;
    const auto judge = [&](const HttpResponse& response) {
      if (response.status / 100 == 2 || response.status == 412 || response.status == 416) return check(response);
      goes_again = call->Reconsider(request, response);
      absl::Status status = goes_again ? absl::UnknownError("") : call->Explain(subject, response);
      status.SetPayload(kRefusalMark, absl::Cord());
      return status;
    };
    absl::StatusOr<HttpResponse> response = network_.client.Call(
        {name, std::chrono::seconds(settings_.retry_seconds), prepare, judge, is_wanted, redirect, true});
    if (!goes_again) return response;
  }
}

}  // namespace shardfeed::server
