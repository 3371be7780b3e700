#include "client/collective/member.h"

#include "client/collective/rendezvous.h"
#include "client/launch/culprit_report.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

absl::Status CheckArray(Backend& backend, const Array& array) {
  constexpr size_t kMostElements = size_t{1} << 40;
  if (array.type > NumberType::kInt64) return InvalidArgument("an array's type is unknown; give one of NumberType");
  if (array.count == 0) return absl::OkStatus();
  if (array.data == nullptr || array.count > kMostElements ||
      reinterpret_cast<uintptr_t>(array.data) % WidthOf(array.type) != 0) {
    return InvalidArgument("an array of ", CountOf(array.count, "element"),
                           " is null, misaligned or too long; check its pointer and count");
  }
  return backend.Check(array);
}

}  // namespace

Group::Member::Member(GroupOptions options, std::unique_ptr<Backend> backend)
    : options_(std::move(options)),
      backend_(std::move(backend)),
      heartbeat_(*options_.rank, *options_.world_size, options_.heartbeat_timeout) {}

Group::Member::~Member() {
  if (space_ && heartbeat_.failure().ok() && Conclude(backend_->Drain(NextDeadline())).ok()) {
    heartbeat_.Leave(NextDeadline());
  }
}

absl::Status Group::Member::Join() {
  const uint64_t rank = *options_.rank;
  const uint64_t world_size = *options_.world_size;
  Meeting meeting;
  SF_ASSIGN_OR_RETURN(meeting.offers, backend_->Offer(rank, world_size, options_.host));
  SF_ASSIGN_OR_RETURN(meeting.leader, heartbeat_.Offer(options_.host));
  const std::string settings =
      absl::StrCat(backend_->name(), " with fusion_bytes ", SizeSetting(options_.fusion_bytes));
  if (world_size > 1) {
    SF_ASSIGN_OR_RETURN(meeting, Meet(options_, settings, meeting));
  }
  if (!options_.local_rank) options_.local_rank = meeting.local_rank;
  const auto blame = [launcher = LauncherOf(rank, world_size)](uint64_t culprit) { ReportCulprit(launcher, culprit); };
  SF_RETURN_IF_ERROR(
      heartbeat_.Start(meeting.leader, {[this] { return backend_->Trouble(); }, blame, [this] { backend_->Abort(); }}));
  const Deadline deadline = std::chrono::steady_clock::now() + options_.join_timeout;
  const absl::StatusOr<std::byte*> buffer =
      backend_->Connect(meeting.offers, *options_.local_rank, BufferBytes(options_.fusion_bytes, world_size), deadline);
  SF_RETURN_IF_ERROR(Conclude(buffer.status()));
  space_.emplace(Workspace{*backend_, *buffer, options_.fusion_bytes, rank, world_size});
  // No rank goes on before all can.
  SF_RETURN_IF_ERROR(Conclude(shardfeed::Barrier(*space_, {.deadline = deadline})));
  heartbeat_.Finish();
  return absl::OkStatus();
}

absl::Status Group::Member::Run(std::string call, std::span<const Array> arrays, DeviceStream stream, Work work,
                                Check check) {
  SF_RETURN_IF_ERROR(heartbeat_.failure());
  std::vector<uint64_t> shapes;
  for (const Array& array : arrays) {
    if (const absl::Status status = CheckArray(*backend_, array); !status.ok()) return Conclude(About(call, status));
    shapes.push_back(array.count << 8 | static_cast<uint64_t>(array.type));
  }
  SF_RETURN_IF_ERROR(Conclude(check()));
  const uint64_t history = heartbeat_.Begin(
      std::move(call), {reinterpret_cast<const char*>(shapes.data()), shapes.size() * sizeof(uint64_t)});
  SF_RETURN_IF_ERROR(Conclude(work(*space_, {static_cast<uint32_t>(history ^ history >> 32), NextDeadline(), stream})));
  heartbeat_.Finish();
  return absl::OkStatus();
}

absl::Status Group::Member::Wait(DeviceStream stream) {
  SF_RETURN_IF_ERROR(heartbeat_.failure());
  return Conclude(backend_->Wait({.deadline = NextDeadline(), .stream = stream}));
}

absl::Status Group::Member::Conclude(const absl::Status& result) {
  if (result.ok()) return result;
  absl::Status verdict = absl::IsDeadlineExceeded(result) ? heartbeat_.TimeOut()
                         : absl::IsUnavailable(result)    ? heartbeat_.FailUnlessExplained(result.message())
                                                          : heartbeat_.Fail(result.message());
  backend_->LetGo();
  return verdict;
}

}  // namespace shardfeed
