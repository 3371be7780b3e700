#include "server/storage/remote/store_client.h"

#include <algorithm>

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

absl::Status StoreClient::Trust(const Url& url) {
  const StoreKind& kind = *std::ranges::find_if(
      AllStores(), [&](const StoreKind& each) { return std::ranges::count(each.schemes, url.scheme) > 0; });
  for (const StoreKey& key : kind.keys) {
    if (key.kind == StoreKey::Kind::kSwitch || !settings_.Has(std::string(key.name))) continue;
    std::lock_guard lock(mutex_);
    const std::string& taker = takers_.try_emplace(key.name, url.scheme).first->second;
    if (std::ranges::count(kind.schemes, taker) > 0) continue;
    return InvalidArgument("remote.", key.name, " would be for both its ", taker, ":// and its ", url.scheme,
                           ":// files; set it for each by the environment, or serve them as two datasets");
  }
  StoreOf(url).Trust(url);
  return absl::OkStatus();
}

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

absl::Status StoreClient::AsRefusal(absl::Status status) {
  status.SetPayload(kRefusalMark, absl::Cord());
  return status;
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
      return AsRefusal(goes_again ? absl::UnknownError("") : call->Explain(subject, response));
    };
    absl::StatusOr<HttpResponse> response = network_.client.Call(
        {name, std::chrono::seconds(settings_.retry_seconds), prepare, judge, is_wanted, redirect, true});
    if (!goes_again) return response;
  }
}

}  // namespace shardfeed::server
