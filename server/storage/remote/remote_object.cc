#include "server/storage/remote/remote_object.h"

#include "absl/strings/cord.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/damage.h"
#include "server/storage/remote/store.h"

namespace shardfeed::server {
namespace {

constexpr char kChangedMark[] = "shardfeed/changed";

}  // namespace

absl::Status RemoteObject::Changed(absl::string_view how) const {
  absl::Status status =
      FailedPrecondition(Printable(url_.name()), ": the object ", how,
                         " while it was being served; reload the daemon (SIGHUP) to serve the files as they are now");
  status.SetPayload(kChangedMark, absl::Cord());
  return MarkLasting(status);
}

bool RemoteObject::IsChanged(const absl::Status& status) { return status.GetPayload(kChangedMark).has_value(); }

absl::Status RemoteObject::CheckVersion(const ObjectInfo& now) const {
  if (now.size && info_.size && now.size != info_.size) return Changed();
  if (store().is_immutable()) return absl::OkStatus();
  // Replicas of one file may differ in their times.
  if (!now.etag.empty() && !info_.etag.empty()) return now.etag == info_.etag ? absl::OkStatus() : Changed();
  if (!now.modified.empty() && !info_.modified.empty()) {
    return now.modified == info_.modified ? absl::OkStatus() : Changed();
  }
  if (!info_.tells_versions_apart()) return absl::OkStatus();
  return FailedPrecondition(
      Printable(url_.name()), ": an answer has neither the ETag nor the Last-Modified that the ",
      "first had, so it may be of another version; check what stands between here and the server");
}

absl::StatusOr<HttpResponse> RemoteObject::Send(HttpRequest request, StoreClient::Check check,
                                                const std::function<bool()>& is_wanted) const {
  request.url = url_;
  store().Tie(request, info_);
  const auto check_version = [&](const HttpResponse& response) {
    SF_RETURN_IF_ERROR(response.status / 100 == 2 ? CheckVersion(store().InfoOf(response)) : Changed());
    return check(response);
  };
  absl::StatusOr<HttpResponse> response = store_->Send(url_, request, check_version, is_wanted, redirect_.get());
  if (absl::IsNotFound(response.status()) && StoreClient::IsRefusal(response.status())) {
    return Changed("was removed (HTTP 404)");
  }
  return response;
}

absl::StatusOr<std::optional<std::string>> RemoteObject::Get(ByteSpan bytes,
                                                             const std::function<bool()>& is_wanted) const {
  std::string all;
  // A server may send less than was asked for, if it says so.
  while (all.size() < bytes.size) {
    const ByteSpan rest{bytes.offset + all.size(), bytes.size - all.size()};
    const auto check = [&](const HttpResponse& response) {
      if (response.status == 200 && rest.size != info_.size) return absl::OkStatus();
      const std::string promised =
          absl::StrCat("bytes ", rest.offset, "-", rest.offset + response.body.size() - 1, "/");
      const bool is_sound = response.status == 200 ? response.body.size() == rest.size
                                                   : response.Header("content-range").starts_with(promised);
      return is_sound && !response.is_cut && !response.body.empty()
                 ? absl::OkStatus()
                 : absl::UnavailableError("an answer is not the range that was asked for");
    };
    const HttpRequest request{.headers = {{"range", absl::StrCat("bytes=", rest.offset, "-", rest.end() - 1)}},
                              .body_limit = rest.size};
    SF_ASSIGN_OR_RETURN(HttpResponse response, Send(request, check, is_wanted));
    if (response.status == 200 && rest.size != info_.size) return std::nullopt;
    all.empty() ? all = std::move(response.body) : all += response.body;
  }
  return all;
}

absl::Status RemoteObject::GetWhole(ByteSink sink) const {
  uint64_t received = 0;
  HttpRequest request;
  request.sink = [&](const HttpResponse& head, uint64_t offset, absl::string_view bytes) {
    if (offset == 0) SF_RETURN_IF_ERROR(CheckVersion(store().InfoOf(head)));
    received = offset + bytes.size();
    return sink(offset, bytes);
  };
  const auto check = [&](const HttpResponse& response) {
    const bool is_whole = response.status == 200 && received == info_.size.value_or(received);
    return is_whole ? absl::OkStatus() : absl::UnavailableError("an answer is not the whole file");
  };
  return Send(std::move(request), check, nullptr).status();
}

absl::Status RemoteObject::Recheck() const {
  if (store().is_immutable()) return absl::OkStatus();
  const absl::StatusOr<ObjectInfo> now = store().Stat(url_, [] { return false; });
  if (absl::IsNotFound(now.status())) return Changed("was removed (HTTP 404)");
  return now.ok() ? CheckVersion(*now) : now.status();
}

}  // namespace shardfeed::server
