#include "client/replicas/failback.h"

#include <condition_variable>
#include <mutex>

#include "client/replicas/survey.h"

namespace shardfeed {

Failback::Failback(const Connection& connection, v1::StreamRequest request, std::string target, int letdowns)
    : thread_([this, &connection, request = std::move(request), target = std::move(target),
               letdowns](const std::stop_token& stop) {
        const std::chrono::seconds when_away(2 << std::min(letdowns, 6));
        const std::chrono::seconds when_home(20);  // A name may come to have other addresses.
        const auto is_stopping = [&] { return stop.stop_requested(); };
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any woken;
        for (std::chrono::seconds pause = when_away;
             !should_move_ && !woken.wait_for(lock, stop, pause, is_stopping);) {
          const std::vector<Replica> replicas = ByPreference(connection.Replicas(), request);
          const bool is_home = replicas.size() == 1 || replicas[0].target == target;
          pause = is_home ? when_home : when_away;
          should_move_ = !is_home && Probe(replicas[0], connection.options(), request, is_stopping).outcome.status.ok();
        }
      }) {}

}  // namespace shardfeed
