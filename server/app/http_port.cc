#include "server/app/http_port.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <openssl/ssl.h>

#include <array>
#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "common/address.h"
#include "common/handle.h"
#include "common/status.h"
#include "common/text.h"
#include "server/rpc/listen_address.h"

namespace shardfeed::server {

namespace {

// A browser can send only a user and a password. The password is the token.
std::string AsBearer(const char* header) {
  const absl::string_view given = header == nullptr ? "" : header;
  std::string pair;
  if (!absl::StartsWithIgnoreCase(given, "Basic ") || !absl::Base64Unescape(given.substr(given.find(' ') + 1), &pair)) {
    return std::string(given);
  }
  return "Bearer " + pair.substr(pair.find(':') + 1);
}

// As in gRPC, every address means those of both families, where the host has both.
evhttp_bound_socket* BindPort(evhttp* http, event_base* events, const Address& address) {
  if (address.host == "0.0.0.0" || address.host == "::") {
    Descriptor both(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const std::array<int, 2> values = {0, 1};
    const sockaddr_in6 any{.sin6_family = AF_INET6, .sin6_port = htons(address.port)};
    if (setsockopt(both.get(), IPPROTO_IPV6, IPV6_V6ONLY, values.data(), sizeof(int)) == 0 &&
        setsockopt(both.get(), SOL_SOCKET, SO_REUSEADDR, &values[1], sizeof(int)) == 0 &&
        bind(both.get(), reinterpret_cast<const sockaddr*>(&any), sizeof(any)) == 0) {
      evconnlistener* const listener = evconnlistener_new(events, nullptr, nullptr, LEV_OPT_CLOSE_ON_EXEC, -1,
                                                          fcntl(both.get(), F_DUPFD_CLOEXEC, 0));
      return listener == nullptr ? nullptr : evhttp_bind_listener(http, listener);
    }
  }
  return evhttp_bind_socket_with_handle(http, address.host.c_str(), address.port);
}

}  // namespace

struct HttpPort::Callbacks {
  static bufferevent* Secure(event_base* events, void* port) {
    SSL* const session = SSL_new(static_cast<HttpPort*>(port)->context().get());
    return bufferevent_openssl_socket_new(events, -1, session, BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);
  }

  static void Answer(evhttp_request* request, void* self) {
    HttpPort& port = *static_cast<HttpPort*>(self);
    const SSL* session =
        bufferevent_openssl_get_ssl(evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));
    // libevent goes on without TLS if it can't set that up.
    if (session == nullptr && port.context() != nullptr) return evhttp_send_error(request, HTTP_SERVUNAVAIL, nullptr);
    const char* path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    const char* authorization = evhttp_find_header(evhttp_request_get_input_headers(request), "Authorization");
    const HttpPort::Answer answer =
        port.handler_(path == nullptr ? "" : path,
                      {AsBearer(authorization), session != nullptr && SSL_get0_peer_certificate(session) != nullptr});
    evkeyvalq* const headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", answer.type);
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evhttp_add_header(headers, "Content-Security-Policy",
                      "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'");
    if (answer.status == 401) {
      evhttp_add_header(headers, "WWW-Authenticate", "Bearer");
      evhttp_add_header(headers, "WWW-Authenticate", R"(Basic realm="shardfeed: the password is a token")");
    }
    if (evhttp_request_get_command(request) == EVHTTP_REQ_GET) {
      evbuffer_add(evhttp_request_get_output_buffer(request), answer.text.data(), answer.text.size());
    }
    evhttp_send_reply(request, answer.status, nullptr, nullptr);
  }
};

void HttpPort::SetTls(const Tls& tls) {
  std::lock_guard lock(mutex_);
  context_ = tls.context;
}

std::shared_ptr<ssl_ctx_st> HttpPort::context() {
  std::lock_guard lock(mutex_);
  return context_;
}

absl::StatusOr<std::string> HttpPort::Start(const std::string& address) {
  SF_RETURN_IF_ERROR(CheckListenAddress(address, "--metrics"));
  SF_ASSIGN_OR_RETURN(Address parsed, ParseAddress(address));
  event_set_log_callback([](int, const char*) {});
  event_base* const events = event_base_new();
  evhttp* const http = events == nullptr ? nullptr : evhttp_new(events);
  evhttp_bound_socket* const bound = http == nullptr ? nullptr : BindPort(http, events, parsed);
  if (bound == nullptr) {
    return FailedPrecondition("can't listen on ", Printable(address), ": ", ErrnoText(errno),
                              "; choose another address with --metrics");
  }
  // With no descriptor to spare, it would otherwise spin.
  evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(bound), [](evconnlistener*, void*) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  });
  evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
  evhttp_set_max_headers_size(http, 16 << 10);
  evhttp_set_max_body_size(http, 0);
  evhttp_set_timeout(http, 10);
  evhttp_set_gencb(http, Callbacks::Answer, this);
  if (context() != nullptr) evhttp_set_bevcb(http, Callbacks::Secure, this);

  sockaddr_in6 name{};  // The port lies at the same place in both families.
  socklen_t size = sizeof(name);
  getsockname(evhttp_bound_socket_get_fd(bound), reinterpret_cast<sockaddr*>(&name), &size);
  parsed.port = ntohs(name.sin6_port);
  std::thread(event_base_dispatch, events).detach();
  return GrpcTarget(parsed);
}

}  // namespace shardfeed::server
