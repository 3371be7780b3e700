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
  // Python's Server.reload() follows a private daemon's reloads on its standard output.
  explicit ReloadRequests(bool is_private) : is_private_(is_private) {}

  // Of a reload that begins after this call.
  std::shared_future<absl::Status> Ask();

  // Whether to reload: the signal says so, or some have asked since the last call and no answer is still owed.
  bool Begin(int signal);
  void Answer(const absl::Status& outcome);

 private:
  struct Round {
    std::promise<absl::Status> promise;
    std::shared_future<absl::Status> outcome = promise.get_future().share();
  };

  const bool is_private_;
  bool owes_line_ = false;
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
