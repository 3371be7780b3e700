#include "server/storage/remote/remote_object.h"

#include <vector>

#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/base/damage.h"

namespace shardfeed::server {
namespace {

constexpr char kChangedMark[] = "shardfeed/changed";

std::optional<uint64_t> Number(absl::string_view text) {
  uint64_t number = 0;
  return absl::SimpleAtoi(text, &number) ? std::optional(number) : std::nullopt;
}

// "bytes FIRST-LAST/SIZE", or "bytes */SIZE".
ObjectInfo InfoOf(const HttpResponse& response) {
  const std::string range = response.Header("content-range");
  ObjectInfo info{
      .size = Number(response.status == 200 ? response.Header("content-length") : range.substr(range.rfind('/') + 1)),
      .modified = response.Header("last-modified")};
  info.SetEtag(response.Header("etag"));
  return info;
}

absl::Status Accept(const HttpResponse&) { return absl::OkStatus(); }

}  // namespace

void ObjectInfo::SetEtag(absl::string_view text) {
  // One without quotes can't be sent back as it came.
  etag_is_weak = absl::ConsumePrefix(&text, "W/") || !absl::StartsWith(text, "\"");
  etag = std::string(absl::StripSuffix(absl::StripPrefix(text, "\""), "\""));
}

absl::StatusOr<ObjectInfo> RemoteObject::Stat(StoreClient& store, const Url& url,
                                              const std::function<bool()>& is_wanted) {
  // A signed URL is good for one method, and some servers know no HEAD. A GET's refusal also says more.
  if (url.query.empty()) {
    const absl::StatusOr<HttpResponse> head = store.Send(url, {.method = "HEAD", .url = url}, Accept, is_wanted);
    if (head.ok() && InfoOf(*head).size) return InfoOf(*head);
    if (!head.ok() && !StoreClient::IsRefusal(head.status())) return head.status();
  }
  const HttpRequest first_byte{.url = url, .headers = {{"range", "bytes=0-0"}}, .body_limit = 1};
  SF_ASSIGN_OR_RETURN(const HttpResponse response, store.Send(url, first_byte, Accept, is_wanted));
  ObjectInfo info = InfoOf(response);
  if (response.status == 416) info.size = 0;
  return info;
}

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
  if (!info_.etag.empty() && !info_.etag_is_weak) request.headers["if-match"] = absl::StrCat("\"", info_.etag, "\"");
  const auto check_version = [&](const HttpResponse& response) {
    SF_RETURN_IF_ERROR(response.status / 100 == 2 ? CheckVersion(InfoOf(response)) : Changed());
    return check(response);
  };
  absl::StatusOr<HttpResponse> response = store_->Send(url_, request, check_version, is_wanted);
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
    if (offset == 0) SF_RETURN_IF_ERROR(CheckVersion(InfoOf(head)));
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
  const absl::StatusOr<ObjectInfo> now = Stat(*store_, url_, [] { return false; });
  if (absl::IsNotFound(now.status())) return Changed("was removed (HTTP 404)");
  return now.ok() ? CheckVersion(*now) : now.status();
}

}  // namespace shardfeed::server
