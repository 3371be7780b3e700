#include "server/app/http_port.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <openssl/ssl.h>

#include <thread>

#include "common/address.h"
#include "common/status.h"
#include "common/text.h"
#include "server/rpc/listen_address.h"

namespace shardfeed::server {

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
    const HttpPort::Answer answer = port.handler_(
        path == nullptr ? "" : path, {authorization == nullptr ? "" : authorization,
                                      session != nullptr && SSL_get0_peer_certificate(session) != nullptr});
    evkeyvalq* const headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    if (answer.status == 401) evhttp_add_header(headers, "WWW-Authenticate", "Bearer");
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
  evhttp_bound_socket* const bound =
      http == nullptr ? nullptr : evhttp_bind_socket_with_handle(http, parsed.host.c_str(), parsed.port);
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
