#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_STRAGGLERS_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_STRAGGLERS_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>

namespace shardfeed::server {

// Tells which of one server's requests are so much slower than their peers that sending them again will pay.
// Thread-safe.
class Stragglers {
 public:
  using Duration = std::chrono::steady_clock::duration;

  void NoteAnswer(uint64_t bytes, Duration took);

  // Twins are rationed, so that a server which is slow for all is not asked for much more.
  bool TakeTwin(uint64_t bytes, Duration elapsed, bool has_answer);

 private:
  std::mutex mutex_;
  std::map<int, std::deque<Duration>> recent_;  // By size class.
  uint64_t earned_ = 0;
  uint64_t spent_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_STRAGGLERS_H_
