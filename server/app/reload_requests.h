#ifndef SHARDFEED_SERVER_APP_RELOAD_REQUESTS_H_
#define SHARDFEED_SERVER_APP_RELOAD_REQUESTS_H_

#include <sys/types.h>

#include <future>
#include <mutex>
#include <optional>

#include "absl/status/status.h"

namespace shardfeed::server {

// Those who wait for a reload's outcome. Any thread may ask, and the main one does the rest.
class ReloadRequests {
 public:
  // Of a reload that begins after this call.
  std::shared_future<absl::Status> Ask();

  // Whether any have asked since the last call, and no answer is still owed. If so, reload.
  bool Begin();
  void Answer(const absl::Status& outcome);

 private:
  struct Round {
    std::promise<absl::Status> promise;
    std::shared_future<absl::Status> outcome = promise.get_future().share();
  };

  std::mutex mutex_;
  std::optional<Round> asked_;
  std::optional<Round> begun_;
};

// For systemd's ExecReload, which knows a process and no token. A daemon that gets this signal reloads, and answers its
// sender with whether the configuration was taken.
int ReloadSignal();
void AnswerReloadSignal(pid_t sender, bool is_taken);
absl::Status ReloadBySignal(pid_t daemon);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_APP_RELOAD_REQUESTS_H_
