#include "server/rpc/gate.h"

#include <grpc/grpc_security_constants.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "proto/convert.h"
#include "server/base/log.h"
#include "server/rpc/listen_address.h"

namespace shardfeed::server {
namespace {

Proof ProofOf(const grpc::ServerContext& context) {
  Proof proof;
  if (const auto header = context.client_metadata().find(kAuthorizationKey);
      header != context.client_metadata().end()) {
    proof.authorization.assign(header->second.data(), header->second.size());
  }
  const std::shared_ptr<const grpc::AuthContext> peer = context.auth_context();
  proof.has_certificate = peer != nullptr && !peer->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME).empty();
  return proof;
}

}  // namespace

grpc::Status Gate::Serve(grpc::ServerContext& context, absl::FunctionRef<absl::Status(const Caller&)> answer) {
  Proof proof = ProofOf(context);
  std::unique_lock lock(mutex_);
  if (is_closed_) return {grpc::UNAVAILABLE, "the daemon is stopping"};
  // Under the lock, so that Recheck misses no call.
  const absl::StatusOr<Caller> caller = authenticator_.Identify(proof);
  absl::Status status = caller.status();
  if (caller.ok()) {
    const auto call = calls_.insert(calls_.end(), {&context, std::move(proof), *caller});
    lock.unlock();
    status = answer(*caller);
    lock.lock();
    calls_.erase(call);
  }
  lock.unlock();
  if (status.ok()) return grpc::Status::OK;
  return absl::IsCancelled(status) ? grpc::Status::CANCELLED : Refuse(context, status);
}

grpc::Status Gate::Serve(grpc::ServerContext& context, Need need,
                         absl::FunctionRef<absl::Status(const Caller&)> answer) {
  if (need == Need::kAnybody) return Serve(context, answer);
  return Serve(context, [&](Caller caller) {
    if (!caller.token.empty() && !caller.is_admin) {
      return absl::PermissionDeniedError("this token may not cancel, reload or warm; use one with admin = true");
    }
    if (caller.token.empty() && !IsPeerOnThisHost(context.peer())) {
      return absl::PermissionDeniedError(
          "with no tokens, only the daemon's own host may cancel, reload or warm; run it there, or give it tokens");
    }
    caller.datasets.reset();
    return answer(caller);
  });
}

grpc::Status Gate::Refuse(grpc::ServerContext& context, const absl::Status& status) {
  constexpr size_t kLongestMessage = 2000;  // It travels escaped, in metadata of at most 8 KiB.
  constexpr int kMostLoggedInASecond = 20;
  std::unique_lock lock(mutex_);
  ++refusals_.at(status.raw_code());
  if (Clock::now() - second_began_ >= std::chrono::seconds(1)) {
    second_began_ = Clock::now();
    refused_this_second_ = 0;
  }
  const int number = ++refused_this_second_;
  lock.unlock();

  const absl::string_view whole = status.message();
  const std::string message = whole.size() <= kLongestMessage
                                  ? std::string(whole)
                                  : absl::StrCat(whole.substr(0, kLongestMessage / 2), " ... ",
                                                 whole.substr(whole.size() - kLongestMessage / 2));
  if (number <= kMostLoggedInASecond) LogWarning(absl::StrCat("refused ", context.peer(), ": ", message));
  if (number == kMostLoggedInASecond) LogWarning("further refusals in this second are only counted");
  context.AddTrailingMetadata(kRefusedKey, "1");
  return {static_cast<grpc::StatusCode>(status.code()), Printable(message)};
}

void Gate::Recheck() {
  std::lock_guard lock(mutex_);
  for (const Call& call : calls_) {
    const absl::StatusOr<Caller> now = authenticator_.Identify(call.proof);
    // More datasets are no reason to disturb it.
    const bool stands = now.ok() && now->token == call.caller.token && (now->is_admin || !call.caller.is_admin) &&
                        (!now->datasets || (call.caller.datasets &&
                                            std::includes(now->datasets->begin(), now->datasets->end(),
                                                          call.caller.datasets->begin(), call.caller.datasets->end())));
    if (!stands) call.context->TryCancel();
  }
}

void Gate::Close() {
  std::lock_guard lock(mutex_);
  is_closed_ = true;
  for (const Call& call : calls_) call.context->TryCancel();
}

Gate::Refusals Gate::refusals() const {
  std::lock_guard lock(mutex_);
  return refusals_;
}

}  // namespace shardfeed::server
