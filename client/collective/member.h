#ifndef SHARDFEED_CLIENT_COLLECTIVE_MEMBER_H_
#define SHARDFEED_CLIENT_COLLECTIVE_MEMBER_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "client/collective/composite.h"
#include "client/collective/heartbeat.h"
#include "shardfeed/group.h"

namespace shardfeed {

// One rank's part in a group: its back end, under the heartbeat's watch.
class Group::Member {
 public:
  using Work = absl::FunctionRef<absl::Status(const Workspace&, const Backend::Call&)>;
  using Check = absl::FunctionRef<absl::Status()>;

  // `options` are complete.
  Member(GroupOptions options, std::unique_ptr<Backend> backend);
  ~Member();

  absl::Status Join();

  const GroupOptions& options() const { return options_; }
  Heartbeat& heartbeat() { return heartbeat_; }

  // Does a collective. Ranks must agree on `call`, which users may read, and on the arrays' types and counts. Any error
  // ends the group, since the other ranks would wait for this one. Each array is checked, and then `check` runs, before
  // the others hear of the call: a bad argument is reported as that, and not as a call that differs from theirs.
  absl::Status Run(std::string call, std::span<const Array> arrays, DeviceStream stream, Work work,
                   Check check = absl::OkStatus);

  absl::Status Wait(DeviceStream stream);

 private:
  Deadline NextDeadline() const { return std::chrono::steady_clock::now() + options_.call_timeout; }
  absl::Status Conclude(const absl::Status& result);

  GroupOptions options_;
  const std::unique_ptr<Backend> backend_;
  std::optional<Workspace> space_;  // Once it has connected.
  Heartbeat heartbeat_;             // Last, since its thread uses the back end.
};

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_COLLECTIVE_MEMBER_H_
