#include "server/storage/remote/exchange.h"

#include <curl/curl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <list>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed::server {
namespace {

using Clock = std::chrono::steady_clock;
using CurlNumber = long;  // NOLINT(google-runtime-int): what libcurl's options take.

constexpr uint64_t kLargestErrorBody = 64 << 10;

// The wheel's libcurl is Debian's, wherever it runs.
const char* SystemCertificates() {
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const char* path = std::getenv(name); path != nullptr && *path != '\0') return path;
  }
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return nullptr;
}

absl::Status RefusedByProxy(CurlNumber status) {
  return FailedPrecondition(
      "the proxy ", status == 407 ? "wants a login" : "forbids it", " (HTTP ", status,
      "); write https_proxy and http_proxy as http://USER:PASSWORD@HOST:PORT, or add the host to no_proxy");
}

absl::Status Explain(CURLcode code, const char* detail) {
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
      return FailedPrecondition("its TLS certificate is not trusted (", Printable(detail),
                                "); check the host's name, or set remote.ca_file to its authority's certificate");
    case CURLE_SSL_CACERT_BADFILE:
      return FailedPrecondition("the trusted certificates can't be read; set remote.ca_file to a PEM file");
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
      return FailedPrecondition("it does not answer in HTTP; check the URL's scheme and port");
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
      return absl::AbortedError(curl_easy_strerror(code));
    default:
      return absl::UnavailableError(curl_easy_strerror(code));
  }
}

}  // namespace

std::string HttpResponse::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

class HttpSession::Transfer {
 public:
  Transfer(CURLM* multi, const HttpRequest& request) : multi_(multi), request_(request), easy_(curl_easy_init()) {
    Headers headers = request.secret_headers;
    headers.insert(request.headers.begin(), request.headers.end());
    if (!request.url.login.empty()) headers.emplace("authorization", "Basic " + absl::Base64Escape(request.url.login));
    headers.emplace("accept-encoding", "identity");
    headers.emplace("user-agent", "shardfeed");
    for (const auto& [name, value] : headers) {
      header_list_ = curl_slist_append(header_list_, absl::StrCat(name, ": ", value).c_str());
    }
    Set(CURLOPT_URL, request.url.Target().c_str());
    Set(CURLOPT_PATH_AS_IS, CurlNumber{1});
    Set(CURLOPT_HTTPHEADER, header_list_);
    Set(CURLOPT_NOBODY, CurlNumber{request.method == "HEAD"});
    if (!request.only_reads()) Set(CURLOPT_POSTFIELDS, request.body.c_str());
    if (request.method == "PUT") Set(CURLOPT_CUSTOMREQUEST, "PUT");
    Set(CURLOPT_HTTP_VERSION, CurlNumber{CURL_HTTP_VERSION_1_1});  // A twin then has a connection of its own.
    Set(CURLOPT_NOSIGNAL, CurlNumber{1});
    Set(CURLOPT_TCP_KEEPALIVE, CurlNumber{1});
    Set(CURLOPT_BUFFERSIZE, CurlNumber{128 << 10});
    Set(CURLOPT_SUPPRESS_CONNECT_HEADERS, CurlNumber{1});
    if (request.shuns_proxy || request.url.is_loopback()) Set(CURLOPT_PROXY, "");
    if (const char* trusted = request.ca_file.empty() ? SystemCertificates() : request.ca_file.c_str()) {
      Set(CURLOPT_CAINFO, trusted);
      Set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));  // With a folder, they are loaded for each connection.
    }
    Set(CURLOPT_ERRORBUFFER, detail_.data());
    Set(CURLOPT_HEADERDATA, this);
    Set(CURLOPT_WRITEDATA, this);
    Set(CURLOPT_HEADERFUNCTION, &Receive<&Transfer::TakeHeader>);
    Set(CURLOPT_WRITEFUNCTION, &Receive<&Transfer::TakeBody>);
    curl_multi_add_handle(multi_, easy_);
  }
  Transfer(const Transfer&) = delete;

  ~Transfer() {
    curl_multi_remove_handle(multi_, easy_);
    curl_easy_cleanup(easy_);
    curl_slist_free_all(header_list_);
  }

  bool Is(const CURL* easy) const { return easy == easy_; }
  bool has_answer() const { return response_.status != 0; }

  // A trickle counts as silence.
  bool HasTimedOut(Clock::time_point now) const { return now - last_progress_ > request_.timeout; }

  absl::StatusOr<HttpResponse> Finish(CURLcode code) {
    SF_RETURN_IF_ERROR(sink_status_);
    CurlNumber tunnel = 0;
    curl_easy_getinfo(easy_, CURLINFO_HTTP_CONNECTCODE, &tunnel);
    if (tunnel == 403) return RefusedByProxy(tunnel);
    if (tunnel == 407 || response_.status == 407) return RefusedByProxy(407);
    if (code != CURLE_OK && !response_.is_cut) return Explain(code, detail_.data());
    if (!has_whole_head_) return absl::UnavailableError("the connection closed within the answer's headers");
    return std::move(response_);
  }

 private:
  template <typename Value>
  void Set(CURLoption option, Value value) {
    curl_easy_setopt(easy_, option, value);
  }

  template <bool (Transfer::*kTake)(absl::string_view)>
  static size_t Receive(char* data, size_t, size_t size, void* self) {
    return (static_cast<Transfer*>(self)->*kTake)({data, size}) ? size : 0;
  }

  bool TakeHeader(absl::string_view line) {
    if (absl::StartsWith(line, "HTTP/")) {
      CurlNumber status = 0;
      curl_easy_getinfo(easy_, CURLINFO_RESPONSE_CODE, &status);
      response_ = {static_cast<int>(status)};
      has_whole_head_ = false;
      last_progress_ = Clock::now();
    } else if (const size_t colon = line.find(':'); colon != absl::string_view::npos) {
      response_.headers[absl::AsciiStrToLower(line.substr(0, colon))] =
          std::string(absl::StripAsciiWhitespace(line.substr(colon + 1)));
    } else {
      has_whole_head_ |= absl::StripAsciiWhitespace(line).empty();
    }
    return true;
  }

  bool TakeBody(absl::string_view bytes) {
    constexpr uint64_t kProgress = 4096;
    const uint64_t offset = std::exchange(received_, received_ + bytes.size());
    if (request_.sink != nullptr && response_.status == 200) {
      sink_status_ = request_.sink(response_, offset, bytes);
    } else {
      const uint64_t limit = response_.status / 100 == 2 ? request_.body_limit : kLargestErrorBody;
      uint64_t promised = 0;
      if (offset == 0 && absl::SimpleAtoi(response_.Header("content-length"), &promised) && promised <= limit) {
        response_.body.reserve(promised);
      }
      response_.is_cut = std::max(promised, received_) > limit;
      if (!response_.is_cut) response_.body.append(bytes.data(), bytes.size());
    }
    if (offset / kProgress != received_ / kProgress) last_progress_ = Clock::now();
    return sink_status_.ok() && !response_.is_cut;
  }

  CURLM* const multi_;
  const HttpRequest& request_;
  CURL* const easy_;
  curl_slist* header_list_ = nullptr;
  std::array<char, CURL_ERROR_SIZE> detail_{};
  HttpResponse response_;
  bool has_whole_head_ = false;
  uint64_t received_ = 0;
  absl::Status sink_status_;
  Clock::time_point last_progress_ = Clock::now();
};

HttpSession::HttpSession() {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  multi_ = curl_multi_init();
  curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, CurlNumber{2});  // The origin's, and that of a redirect.
}

HttpSession::~HttpSession() { curl_multi_cleanup(multi_); }

absl::StatusOr<HttpResponse> HttpSession::Exchange(const HttpRequest& request, Adviser advise) {
  constexpr int kPollMilliseconds = 50;
  const Clock::time_point start = Clock::now();
  std::list<Transfer> transfers;
  transfers.emplace_back(multi_, request);
  for (bool has_twin = false;; curl_multi_poll(multi_, nullptr, 0, kPollMilliseconds, nullptr)) {
    int count = 0;
    if (curl_multi_perform(multi_, &count) != CURLM_OK) return absl::UnavailableError("libcurl has failed");
    while (const CURLMsg* message = curl_multi_info_read(multi_, &count)) {
      const auto done = std::find_if(transfers.begin(), transfers.end(),
                                     [&](const Transfer& each) { return each.Is(message->easy_handle); });
      absl::StatusOr<HttpResponse> response = done->Finish(message->data.result);
      transfers.erase(done);
      if (response.ok() || transfers.empty()) return response;
    }
    const Clock::time_point now = Clock::now();
    transfers.remove_if([now](const Transfer& each) { return each.HasTimedOut(now); });
    if (transfers.empty()) return absl::UnavailableError(absl::StrCat("silence for ", request.timeout.count(), " s"));
    if (has_twin) continue;
    const Advice advice = advise(now - start, transfers.front().has_answer());
    if (advice == Advice::kGiveUp) return absl::CancelledError("it is no longer wanted");
    has_twin = advice == Advice::kSendTwin;
    if (has_twin) transfers.emplace_back(multi_, request);
  }
}

}  // namespace shardfeed::server
