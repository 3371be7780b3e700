#ifndef SHARDFEED_SERVER_APP_STATUS_PAGE_H_
#define SHARDFEED_SERVER_APP_STATUS_PAGE_H_

#include <string>

#include "server/app/http_port.h"
#include "server/app/job_log.h"
#include "server/stream/feed.h"
#include "server/stream/job/load.h"

namespace shardfeed::server {

bool IsOfStatusPage(const std::string& path);

// The page, its script or its figures. It shows what the status would show that caller.
HttpPort::Answer AnswerStatusPage(const std::string& path, const Caller& caller, const Feed& feed, const Load& load,
                                  const JobLog& log);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_APP_STATUS_PAGE_H_
