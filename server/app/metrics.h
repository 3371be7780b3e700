#ifndef SHARDFEED_SERVER_APP_METRICS_H_
#define SHARDFEED_SERVER_APP_METRICS_H_

#include <ctime>
#include <string>

#include "server/rpc/server.h"

namespace shardfeed::server {

// What only the daemon's main loop knows.
struct Condition {
  bool is_ready = false;
  bool has_reloaded_well = true;
  std::time_t certificate_expiry = 0;  // 0 without TLS.
};

// In Prometheus's text format. Labels take their values from the configuration or from fixed lists, never from clients.
std::string FormatMetrics(const Feed& feed, const Server& server, const Condition& condition);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_APP_METRICS_H_
