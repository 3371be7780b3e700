#include "client/cli/relay.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "client/cli/options.h"
#include "client/cli/relay_link.h"
#include "client/cli/slot_pool.h"
#include "client/launch/launcher.h"
#include "client/receiver.h"
#include "client/replicas/run_version.h"
#include "client/requests.h"
#include "common/status.h"
#include "common/text.h"
#include "common/tuning.h"

namespace shardfeed {
namespace {

// Of batches that come by gRPC.
constexpr uint64_t kMostAhead = 64;
constexpr uint64_t kMostHeld = 8;

// Python takes a third of the batches that are on their way at a time, so that the daemon still has work meanwhile.
constexpr uint64_t kGroups = 3;
constexpr uint64_t kLargestGroup = 16;

enum class RelayTask : uint8_t {
  kStream,
  kOpenEndedStream,
  kFetch,  // Any number of times.
  kDescribe,
  kLengths,
  kPlace,  // Asks no daemon.
};

struct RelayRequest {
  RelayTask task = RelayTask::kStream;
  ClientOptions client;
  StreamOptions stream;
  std::string field;               // For kLengths.
  std::vector<uint64_t> versions;  // That an earlier relay has got.
  bool is_daemon_private = false;  // Other ranks have their own.
};

absl::StatusOr<RelayRequest> ReadRequest(const RelayLink& link) {
  const std::map<std::string, RelayTask> tasks = {
      {"stream", RelayTask::kStream},   {"open-ended", RelayTask::kOpenEndedStream},
      {"fetch", RelayTask::kFetch},     {"describe", RelayTask::kDescribe},
      {"lengths", RelayTask::kLengths}, {"place", RelayTask::kPlace}};
  RelayRequest request;
  CLI::App app;
  CLI::App& options = AddCommand(app, "relay", "", request.client);
  options.add_option("--task", request.task)->transform(CLI::CheckedTransformer(tasks));
  options.add_option("--field", request.field);
  options.add_flag("--private-daemon", request.is_daemon_private);
  AddParsed(options, "--versions", "I,J", request.versions, ParseIds, "");
  AddOrderFlags(options, request.client, request.stream);
  AddBatchingFlags(options, request.stream);
  AddViewFlags(options, request.stream);
  const std::vector<std::string> words = link.ReceiveRequest();
  try {
    options.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    return InvalidArgument(error.what());
  }
  return request;
}

[[noreturn]] void ExitWithPython() {
  pollfd python{STDIN_FILENO, POLLRDHUP};
  while (poll(&python, 1, -1) <= 0) continue;
  _exit(0);
}

[[noreturn]] void FollowTrainer(RelayLink& link, Receiver& receiver) {
  while (link.Receive()) receiver.NoteAsks();
  receiver.Report(/*is_last=*/true);
  _exit(0);
}

absl::Status ForwardBatches(RelayLink& link, Receiver& receiver) {
  SF_RETURN_IF_ERROR(receiver.WaitForStart());
  link.SendJson(receiver.start());
  for (bool goes_on = receiver.start().batches() > 0; goes_on;) {
    SF_ASSIGN_OR_RETURN(const std::optional<RawBatch> batch, receiver.Take());
    if (!batch) return Malformed();
    link.SendBatch(*batch, std::clamp<uint64_t>(receiver.Depth(*batch) / kGroups, 1, kLargestGroup));
    goes_on = !batch->header.is_last();
  }
  return absl::OkStatus();
}

// Returns only if it can't begin.
absl::Status RelayStream(RelayLink& link, const std::shared_ptr<Connection>& connection, v1::StreamRequest request) {
  SF_ASSIGN_OR_RETURN(const std::atomic<uint64_t>* const asks, link.ShareAsks());
  Receiver receiver(connection, std::move(request), SharedAllocator(kMostHeld), kMostAhead, asks);
  std::thread([&] {
    if (const absl::Status status = ForwardBatches(link, receiver); !status.ok()) link.SendError(status);
  }).detach();
  FollowTrainer(link, receiver);
}

void RelayFetches(RelayLink& link, Connection& connection, const StreamOptions& stream) {
  const Allocator allocate = SharedAllocator(kMostHeld);
  while (const std::optional<RelayLink::Request> request = link.Receive()) {
    if (request->kind != RelayMessage::kFetch) continue;
    v1::FetchRequest fetch = ToFetchRequest(stream.dataset, stream.view, request->numbers);
    fetch.set_within_subset(true);
    const absl::StatusOr<RawBatch> batch = Fetch(connection, std::move(fetch), allocate);
    batch.ok() ? link.SendBatch(*batch) : link.SendError(batch.status());
  }
}

absl::Status SendPlace(RelayLink& link, const StreamOptions& stream) {
  SF_ASSIGN_OR_RETURN(const Launch launch, ReadLaunch(stream.rank, stream.world_size, getppid()));
  if (!launch.warning.empty()) link.Send(RelayMessage::kWarning, launch.warning);
  link.Send(RelayMessage::kJson,
            absl::StrCat("[", launch.rank, ",", launch.world_size, ",", DoubleQuoted(launch.source), "]"));
  return absl::OkStatus();
}

absl::Status Run(RelayLink& link) {
  SF_ASSIGN_OR_RETURN(RelayRequest options, ReadRequest(link));
  auto& [task, client, stream, field, versions, is_daemon_private] = options;
  if (task == RelayTask::kPlace) return SendPlace(link, stream);
  client.on_warning = [&link](absl::string_view text) { link.Send(RelayMessage::kWarning, text); };
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> connection, Connection::Create(std::move(client)));
  SF_ASSIGN_OR_RETURN(v1::StreamRequest request, ToStreamRequest(stream, *connection));
  if (is_daemon_private) request.clear_ranks_expected();
  request.mutable_view()->mutable_versions()->Add(versions.begin(), versions.end());
  request.set_open_ended(task == RelayTask::kOpenEndedStream);
  if (task == RelayTask::kStream || task == RelayTask::kOpenEndedStream) {
    return RelayStream(link, connection, std::move(request));
  }
  std::thread(ExitWithPython).detach();
  connection->KeepVersions(SourcesOf(request), versions);
  if (versions.empty()) SF_RETURN_IF_ERROR(SettleVersions(*connection, std::move(request)));
  if (task == RelayTask::kFetch) {
    RelayFetches(link, *connection, stream);
  } else if (task == RelayTask::kDescribe) {
    SF_ASSIGN_OR_RETURN(const v1::Schema schema, Describe(*connection, stream.dataset, stream.view));
    link.SendJson(schema);
  } else {
    SF_ASSIGN_OR_RETURN(Lengths table, GetLengths(*connection, stream.dataset, field, stream.view));
    table.ids.insert(table.ids.end(), table.lengths.begin(), table.lengths.end());
    link.SendNumbers(table.ids);
  }
  return absl::OkStatus();
}

}  // namespace

void Relay() {
  TuneForGrpc(32 << 20);
  signal(SIGXFSZ, SIG_IGN);  // Shared memory past the limit on file sizes is then an error with a name.
  WakeWithoutPreempting();
  RelayLink link(STDIN_FILENO);
  if (const absl::Status status = Run(link); !status.ok()) {
    link.SendError(status);
  }
  _exit(0);
}

}  // namespace shardfeed
