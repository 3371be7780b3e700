// What the stores' credentials have in common.
#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_CREDENTIALS_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_CREDENTIALS_H_

#include <algorithm>
#include <chrono>
#include <initializer_list>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "common/status.h"
#include "server/base/log.h"
#include "server/storage/remote/http_client.h"
#include "server/storage/remote/settings.h"

namespace shardfeed::server {

inline constexpr StoreKey kEndpointKey{"endpoint"};
inline constexpr StoreKey kAnonymousKey{"anonymous", StoreKey::Kind::kSwitch};
inline constexpr StoreKey kBearerTokenKey{"bearer_token"};
inline constexpr StoreKey kBearerTokenFileKey{"bearer_token_file", StoreKey::Kind::kPath};
inline constexpr StoreKey kInstanceCredentialsKey{"instance_credentials", StoreKey::Kind::kSwitch};
inline constexpr StoreKey kInstanceEndpointKey{"instance_endpoint"};

inline constexpr absl::string_view kHowToUseInstance =
    "set remote.instance_credentials = true or SHARDFEED_INSTANCE_CREDENTIALS=1";
bool AsksForInstanceCredentials(const RemoteSettings& settings);

// An instance's metadata answers at once, and elsewhere its address is often silent.
inline constexpr std::chrono::seconds kMetadataTimeout(2);
inline constexpr std::chrono::seconds kMetadataPatience(8);

// For a code in a refusal, which may be shown only if it can be nothing else.
std::string ShortWordOrNothing(absl::string_view text);

// The first that is not empty, if any.
std::string FirstSet(std::initializer_list<std::string> choices);

// Without the spaces around it. Errors start with `what`, and do not show it.
absl::StatusOr<std::string> CheckedToken(absl::string_view token, absl::string_view what);

// The dataset's own, or else empty. Its file is read anew.
absl::StatusOr<std::string> BearerToken(const RemoteSettings& settings);

// A service that gives credentials, or what leads to them.
struct CredentialService {
  std::string name;                                               // For errors.
  std::string way_out;                                            // If it refuses.
  std::string (*code_of)(const HttpResponse& refusal) = nullptr;  // The rest of a refusal may repeat a secret.

  // Gives the body of a 200.
  absl::StatusOr<std::string> Ask(HttpClient& client, const HttpRequest& request, std::chrono::seconds retry_for) const;
};

// Credentials that are found again before they expire, and when they are refused. One thread at a time.
template <typename Secret>
class Renewed {
 public:
  struct Grant {
    std::optional<Secret> secret;  // Nothing for anonymous access.
    std::string origin;            // For people.
    absl::Time expiry = absl::InfiniteFuture();
  };
  using Find = absl::FunctionRef<absl::StatusOr<Grant>(std::chrono::seconds retry_for)>;

  explicit Renewed(const RemoteSettings& settings) : retry_for_(settings.retry_seconds) {}

  absl::StatusOr<Grant> Get(Find find) {
    const absl::Time now = absl::Now();
    if (now < renew_at_) return grant_;
    // While the old ones work, a failure is not worth holding up every request for.
    const bool has_spare = grant_.ok() && grant_->secret && grant_->expiry > now;
    absl::StatusOr<Grant> found = find(has_spare ? std::chrono::seconds(0) : retry_for_);
    // Their file may be empty for a moment while it is rewritten.
    if (found.ok() && !found->secret && has_spare) found = NotFound("no credentials are found any more");
    if (found.ok() || !has_spare) {
      grant_ = std::move(found);
    } else {
      LogWarning(absl::StrCat("the old credentials stay in use: ", found.status().message()));
    }
    const absl::Time expiry = grant_.ok() ? grant_->expiry : now;
    renew_at_ = std::max(expiry - std::min(absl::Minutes(10), (expiry - now) / 2), absl::Now() + absl::Seconds(1));
    return grant_;
  }

  void Outdate() { renew_at_ = absl::InfinitePast(); }

  // Whether there are others now than those that were refused.
  bool Replace(const Grant& refused, Find find) {
    if (grant_.ok() && grant_->secret == refused.secret && absl::Now() >= next_forced_renewal_) {
      next_forced_renewal_ = absl::Now() + absl::Seconds(2);
      Outdate();
    }
    return Get(find).ok() && grant_->secret != refused.secret;
  }

 private:
  const std::chrono::seconds retry_for_;
  absl::StatusOr<Grant> grant_;
  absl::Time renew_at_ = absl::InfinitePast();
  absl::Time next_forced_renewal_ = absl::InfinitePast();
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_CREDENTIALS_H_
