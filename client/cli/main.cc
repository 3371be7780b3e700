#include <malloc.h>

#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/cli/admin.h"
#include "client/cli/pull.h"
#include "client/cli/relay.h"
#include "client/cli/view_flags.h"
#include "common/address.h"
#include "common/command_line.h"
#include "common/order_names.h"
#include "common/status.h"

namespace shardfeed {
namespace {

absl::StatusOr<std::chrono::milliseconds> ParseSeconds(const std::string& text) {
  double seconds = 0;
  if (absl::SimpleAtod(text, &seconds) && seconds >= 0 && seconds <= 1e9) {
    return std::chrono::milliseconds(std::llround(seconds * 1000));
  }
  return InvalidArgument(Quoted(text), " is not a time; write a number of seconds");
}

absl::StatusOr<std::vector<uint64_t>> ParseIds(const std::string& text) {
  std::vector<uint64_t> ids;
  for (const absl::string_view id : absl::StrSplit(text, ',')) {
    SF_ASSIGN_OR_RETURN(ids.emplace_back(), ParseCount(absl::StripAsciiWhitespace(id)));
  }
  return ids;
}

absl::StatusOr<Transport> ParseTransport(const std::string& text) {
  if (text == "auto" || text == "grpc") return text == "auto" ? Transport::kAuto : Transport::kGrpc;
  return InvalidArgument(Quoted(text), " is not a transport; choose auto or grpc");
}

CLI::App& AddCommand(CLI::App& app, const std::string& name, const std::string& help, ClientOptions& client) {
  CLI::App& command = *app.add_subcommand(name, help);
  command
      .add_option("--server", client.server,
                  absl::StrCat("HOST:PORT or unix:PATH, or several [SHARDFEED_SERVER, or ", kDefaultAddress, "]"))
      ->type_name("ADDRESS")
      ->take_last();
  AddParsed(command, "--connect-timeout", "SECONDS", client.connect_timeout, ParseSeconds,
            "How long to try to connect [5]");
  AddParsed(command, "--retry-timeout", "SECONDS", client.retry_timeout, ParseSeconds,
            "How long to try after losing the server [60]");
  return command;
}

void AddViewFlags(CLI::App& command, StreamOptions& stream) {
  constexpr char kGroup[] = "View";
  command.add_option("DATASET", stream.dataset, "The dataset's name")->type_name("")->required();
  for (const ViewFlag& flag : ViewFlags()) {
    const auto apply = [&flag, &stream](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) {
        const absl::Status status = flag.apply(text, stream.view);
        if (!status.ok()) throw CLI::ValidationError(flag.name, std::string(status.message()));
      }
    };
    command.add_option_function<std::vector<std::string>>(flag.name, apply, flag.help)
        ->type_name(flag.placeholder)
        ->allow_extra_args(false)
        ->group(kGroup);
  }
  command.add_option("--subset", stream.view.subset, "A subset that the dataset declares")
      ->type_name("NAME")
      ->group(kGroup);
  command.add_flag("--sources", stream.view.sources, "Add each sample's file, object and row")->group(kGroup);
}

// Returns the flags, none of which goes with --ids.
std::vector<CLI::Option*> AddOrderFlags(CLI::App& command, ClientOptions& client, StreamOptions& stream) {
  AddParsed(command, "--transport", "KIND", client.transport, ParseTransport,
            "auto, which shares memory with a daemon on this host, or grpc [auto]");
  const auto count = [&](const std::string& name, auto& out, const std::string& help) {
    return AddParsed(command, name, "N", out, ParseCount, help);
  };
  std::vector<CLI::Option*> flags = {
      count("--rank", stream.rank, "From 0 [torchrun's or Slurm's, or 0]"),
      count("--world-size", stream.world_size, "The number of ranks [torchrun's or Slurm's, or 1]"),
      count("--worker-id", stream.worker_id, "From 0 [0]"),
      count("--num-workers", stream.num_workers, "Workers that share the rank's steps [1]"),
      count("--batch-size", stream.batch_size, "Samples in this rank's batch [32]"),
      command.add_option("--job", stream.job, "Names the job, and has ranks that disagree refused")->type_name("NAME"),
      count("--seed", stream.seed, "With the epoch, decides the order [0]"),
      count("--epoch", stream.epoch, "The first epoch [0]"),
      count("--epochs", stream.epochs, "How many; with --resume, the one under way is the first [1]"),
      AddParsed(command, "--shuffle", "KIND", stream.shuffle, ParseShuffle,
                "none, global or block [the dataset's, or block]"),
      AddParsed(command, "--shuffle-bytes", "SIZE", stream.shuffle_bytes, ParseSize,
                "How much is mixed at once [the dataset's, or 1G]"),
      count("--lanes", stream.lanes, "Parts that groups of ranks read separately [the dataset's, or 1]"),
      AddParsed(command, "--tail", "KIND", stream.tail, ParseTail, "The last, partial step: pad, drop or uneven [pad]"),
      count("--skip-samples", stream.skip_samples, "Leave out the first N stored samples"),
      count("--max-samples", stream.max_samples, "Then take at most N"),
      count("--steps", stream.steps, "Stop after N batches"),
      count("--skip-steps", stream.skip_steps, "Leave out the rank's first N steps"),
      command.add_option("--resume", stream.resume, "Go on after the batch that had this state")->type_name("STATE"),
  };
  for (CLI::Option* flag : flags) flag->group("Order");
  return flags;
}

int Main(int argc, char** argv) {
  NameProcess("shardfeed");
  ClientOptions client;
  StreamOptions stream;
  CLI::App app("Talks to a shardfeed daemon.", "shardfeed");
  app.require_subcommand(1);
  const CLI::App& datasets = AddCommand(app, "datasets", "List the datasets and their fields", client);

  bool watch = false;
  CLI::App& status = AddCommand(app, "status", "Show each job's ranks and their progress", client);
  status.add_flag("--watch", watch, "Show it again every second");

  bool json = false;
  bool values = false;
  std::vector<uint64_t> ids;
  CLI::App& pull = AddCommand(app, "pull", "Receive batches, as a trainer would", client);
  pull.add_flag("--json", json, "Print a line for each batch");
  pull.add_flag("--values", values, "Like --json, with each field's bytes in base64");
  CLI::Option* ids_flag =
      AddParsed(pull, "--ids", "I,J", ids, ParseIds, "Fetch these samples as one batch, in place of a stream");
  const std::vector<CLI::Option*> order_flags = AddOrderFlags(pull, client, stream);
  AddViewFlags(pull, stream);

  std::string field;
  CLI::App& lengths = AddCommand(app, "lengths", "Print each sample's id, and a ragged field's length in it", client);
  AddViewFlags(lengths, stream);
  lengths.add_option("FIELD", field, "The field's name")->type_name("")->required();

  RelayTask task = RelayTask::kStream;
  const std::map<std::string, RelayTask> tasks = {{"stream", RelayTask::kStream},
                                                  {"open-ended", RelayTask::kOpenEndedStream},
                                                  {"fetch", RelayTask::kFetch},
                                                  {"describe", RelayTask::kDescribe},
                                                  {"lengths", RelayTask::kLengths}};
  CLI::App& relay = *AddCommand(app, "relay", "Serves the Python package", client).group("");
  relay.add_option("--task", task)->transform(CLI::CheckedTransformer(tasks));
  relay.add_option("--field", field);
  AddOrderFlags(relay, client, stream);
  AddViewFlags(relay, stream);

  pull.callback([&] {
    for (const CLI::Option* flag : order_flags) {
      if (*flag && *ids_flag) {
        throw CLI::ValidationError(flag->get_name(), "it has no meaning with --ids; remove one of them");
      }
    }
  });
  const auto divert = [&](const std::string& mistake) {
    if (relay.parsed()) RelayMistake(mistake);
    return relay.parsed();
  };
  if (const std::optional<int> code = ParseCommandLine(app, argc, argv, divert)) return *code;

  // gRPC frees its read buffers after every frame. Given back to the kernel, they would be faulted in anew each time.
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  if (relay.parsed()) Relay(task, client, stream, field);
  const Output output = values ? Output::kValues : json ? Output::kJson : Output::kSummary;
  const absl::Status result = datasets.parsed()  ? PrintDatasets(client)
                              : status.parsed()  ? PrintStatus(client, watch)
                              : lengths.parsed() ? PrintLengths(client, stream, field)
                              : ids.empty()      ? Pull(client, stream, output)
                                                 : PullIds(client, stream, ids, output);
  if (!result.ok()) std::cerr << "shardfeed: " << Printable(result.message()) << "\n";
  return result.ok() ? 0 : 1;
}

}  // namespace
}  // namespace shardfeed

int main(int argc, char** argv) {
  try {
    return shardfeed::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "shardfeed: " << error.what() << "\n";
    return 1;
  }
}
