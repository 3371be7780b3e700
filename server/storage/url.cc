#include "server/storage/url.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "server/storage/stores.h"

namespace shardfeed::server {
namespace {

constexpr size_t kNone = absl::string_view::npos;

bool IsEscapeAt(absl::string_view text, size_t at) {
  return text[at] == '%' && at + 2 < text.size() && absl::ascii_isxdigit(text[at + 1]) &&
         absl::ascii_isxdigit(text[at + 2]);
}

// What was typed in a form that can be sent stays as it is, since a signature may cover it.
std::string EncodeWhatMust(absl::string_view text) {
  std::string sent;
  for (size_t at = 0; at < text.size(); ++at) {
    sent += IsEscapeAt(text, at) ? "%" : PercentEncode(text.substr(at, 1), "/?!$&'()*+,;=:@");
  }
  return sent;
}

bool IsAuthority(absl::string_view text, bool is_bucket) {
  const size_t colon = is_bucket || absl::EndsWith(text, "]") ? kNone : text.rfind(':');
  uint32_t port = 0;
  if (colon != kNone && !(absl::SimpleAtoi(text.substr(colon + 1), &port) && port <= 65535)) return false;
  text = text.substr(0, colon);
  const bool is_ipv6 = !is_bucket && absl::ConsumePrefix(&text, "[") && absl::ConsumeSuffix(&text, "]");
  return !text.empty() && std::all_of(text.begin(), text.end(), [is_ipv6](char letter) {
    return absl::ascii_isalnum(letter) || absl::StrContains(is_ipv6 ? ":." : "-._", letter);
  });
}

bool IsServed(absl::string_view scheme) {
  return std::any_of(AllStores().begin(), AllStores().end(),
                     [scheme](const StoreKind& kind) { return std::ranges::count(kind.schemes, scheme) > 0; });
}

std::string ServedSchemes() {
  std::string text;
  for (const StoreKind& kind : AllStores()) {
    for (const absl::string_view scheme : kind.schemes) absl::StrAppend(&text, text.empty() ? "" : ", ", scheme, "://");
  }
  return text;
}

bool IsInBucket(absl::string_view text) {
  const Url url{.scheme = absl::AsciiStrToLower(text.substr(0, text.find(':')))};
  return url.is_bucket() && IsServed(url.scheme);
}

}  // namespace

bool IsUrl(absl::string_view text) {
  const size_t end = text.find("://");
  return end != kNone && end > 0 && std::all_of(text.begin(), text.begin() + end, absl::ascii_isalnum);
}

std::string OriginOf(absl::string_view name) {
  return IsUrl(name) ? std::string(name.substr(0, name.find('/', name.find("://") + 3))) : "";
}

bool Url::is_loopback() const {
  const absl::string_view host = absl::string_view(authority).substr(0, authority.rfind(':'));
  return host == "localhost" || absl::EndsWith(host, ".localhost") || authority.starts_with("[::1]") ||
         (absl::StartsWith(host, "127.") && host.find_first_not_of("0123456789.") == kNone);
}

std::string WithoutSecrets(absl::string_view text) {
  if (!IsUrl(text) || IsInBucket(text)) return std::string(text);
  text = text.substr(0, text.find('?'));
  const size_t host = text.find("://") + 3;
  const size_t at = text.substr(0, text.find('/', host)).rfind('@');
  return at == kNone ? std::string(text) : absl::StrCat(text.substr(0, host), text.substr(at + 1));
}

Url Url::WithPath(const std::string& other) const {
  return {scheme, login, authority, other, PercentEncode(other, "/")};
}

absl::StatusOr<Url> ParseUrl(absl::string_view text) {
  if (!IsUrl(text)) return InvalidArgument("a URL has no scheme; start it with one of ", ServedSchemes());
  Url url{.scheme = absl::AsciiStrToLower(text.substr(0, text.find(':')))};
  if (!IsServed(url.scheme)) {
    return Unimplemented(url.scheme, ":// is not served; use a path, or one of ", ServedSchemes());
  }
  text.remove_prefix(url.scheme.size() + 3);
  absl::string_view authority = text.substr(0, text.find_first_of(url.is_bucket() ? "/" : "/?#"));
  text.remove_prefix(authority.size());
  if (const size_t at = authority.rfind('@'); at != kNone && !url.is_bucket()) {
    url.login = PercentDecode(authority.substr(0, at));
    authority.remove_prefix(at + 1);
  }
  // It is not shown, since a password with a '/' in it would be.
  if (!IsAuthority(authority, url.is_bucket())) {
    return InvalidArgument(url.is_bucket() ? absl::StrCat("the ", url.scheme, ":// URL has no valid bucket; write ",
                                                          url.scheme, "://BUCKET/KEY, with no credentials")
                                           : "a URL has no valid host; write https://HOST[:PORT]/PATH");
  }
  url.authority = url.is_bucket() ? std::string(authority) : absl::AsciiStrToLower(authority);
  if (url.is_bucket()) return url.WithPath(text.empty() ? "/" : std::string(text));

  text = text.substr(0, text.find('#'));
  const absl::string_view path = text.substr(0, text.find('?'));
  url.path = path.empty() ? "/" : PercentDecode(path);
  url.sent_path = path.empty() ? "/" : EncodeWhatMust(path);
  url.query = EncodeWhatMust(text.substr(std::min(text.size(), path.size() + 1)));
  if (absl::StrContains(url.path, '\0')) return InvalidArgument(url.origin(), ": a path holds %00; remove it");
  return url;
}

absl::StatusOr<Url> ParseEndpoint(absl::string_view text, absl::string_view setting) {
  absl::StatusOr<Url> url = ParseUrl(text);
  if (url.ok() && !url->is_bucket() && url->login.empty() && url->query.empty()) return url;
  return InvalidArgument("the endpoint is not valid; write ", setting, " as https://HOST[:PORT]");
}

Url Url::Below(absl::string_view encoded) const {
  Url url = *this;
  url.sent_path = absl::StrCat(absl::StripSuffix(sent_path, "/"), encoded);
  url.path = PercentDecode(url.sent_path);
  return url;
}

absl::StatusOr<Url> ResolveLink(const Url& base, absl::string_view link) {
  std::string whole(link);
  if (absl::StartsWith(link, "//")) {
    whole = absl::StrCat(base.scheme, ":", link);
  } else if (!IsUrl(link)) {
    const absl::string_view own = link.substr(0, base.is_bucket() ? kNone : link.find_first_of("?#"));
    const std::filesystem::path from = base.is_bucket() ? base.path : base.sent_path;
    const std::string path = own.empty() ? from : (from.parent_path() / std::string(own)).lexically_normal();
    whole = absl::StrCat(base.origin(), path, link.substr(own.size()));
  }
  SF_ASSIGN_OR_RETURN(Url url, ParseUrl(whole));
  if (url.login.empty() && url.origin() == base.origin()) url.login = base.login;
  return url;
}

std::string PercentEncode(absl::string_view text, absl::string_view kept) {
  std::string encoded;
  for (const char letter : text) {
    if (absl::ascii_isalnum(letter) || absl::StrContains("-._~", letter) || absl::StrContains(kept, letter)) {
      encoded += letter;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<uint8_t>(letter));
    }
  }
  return encoded;
}

std::string PercentDecode(absl::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    if (IsEscapeAt(text, at)) {
      decoded += absl::HexStringToBytes(text.substr(at + 1, 2));
      at += 2;
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

}  // namespace shardfeed::server
