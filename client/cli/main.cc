
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/cli/admin.h"
#include "client/cli/launch.h"
#include "client/cli/pull.h"
#include "client/cli/relay.h"
#include "client/cli/view_flags.h"
#include "common/address.h"
#include "common/command_line.h"
#include "common/order_names.h"
#include "common/status.h"
#include "common/tuning.h"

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
  Credentials& credentials = client.credentials;
  const auto text = [&](const std::string& flag, const std::string& placeholder, std::string& out,
                        const std::string& what) {
    const std::string variable = absl::StrReplaceAll(absl::AsciiStrToUpper(flag), {{"--", "SHARDFEED_"}, {"-", "_"}});
    command.add_option(flag, out, absl::StrCat(what, " [", variable, "]"))
        ->type_name(placeholder)
        ->take_last()
        ->group("Access");
  };
  text("--token-file", "FILE", credentials.token_file, "Holds a bearer token");
  text("--token", "SECRET", credentials.token, "The token itself, which other users can see here");
  command.add_flag("--tls", credentials.tls, "Use TLS, as any of the next implies [SHARDFEED_TLS]")->group("Access");
  text("--tls-ca", "FILE", credentials.tls_ca, "The authorities to trust, in place of the system's");
  text("--tls-cert", "FILE", credentials.tls_cert, "This client's certificate");
  text("--tls-key", "FILE", credentials.tls_key, "Its private key");
  text("--tls-server-name", "NAME", credentials.tls_server_name, "The name in the daemon's certificate");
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
    CLI::Option* const option = command.add_option_function<std::vector<std::string>>(flag.name, apply, flag.help);
    option->type_name(flag.placeholder)->allow_extra_args(false)->group(kGroup);
    if (!flag.adds_up) option->expected(1)->take_last();
  }
  command.add_option("--subset", stream.view.subset, "A subset that the dataset declares")
      ->type_name("NAME")
      ->group(kGroup);
  command.add_flag("--sources", stream.view.sources, "Add each sample's file, object and row")->group(kGroup);
  command.add_flag("--labels", stream.view.labels, "Add labels for a causal model")->group(kGroup);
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
                "none, global, block or shard [the dataset's, or block]"),
      AddParsed(command, "--shuffle-bytes", "SIZE", stream.shuffle_bytes, ParseSize,
                "How much is mixed at once [the dataset's, or 1G]"),
      count("--lanes", stream.lanes, "Parts that groups of ranks read separately [the dataset's, or 1]"),
      count("--shuffle-files", stream.shuffle_files,
            "Files that the shard shuffle mixes at once [the dataset's, or 16]"),
      AddParsed(command, "--tail", "KIND", stream.tail, ParseTail, "The last, partial step: pad, drop or uneven [pad]"),
      count("--skip-samples", stream.skip_samples, "Leave out the first N stored samples"),
      count("--max-samples", stream.max_samples, "Then take at most N"),
      count("--steps", stream.steps, "Stop after N batches"),
      count("--skip-steps", stream.skip_steps, "Leave out the rank's first N steps"),
      command.add_option("--resume", stream.resume, "Go on after the batch that had this state")->type_name("STATE"),
      count("--max-bad-samples", stream.max_bad_samples, "Pass over up to N damaged samples in an epoch [0]"),
      AddParsed(command, "--new-files", "WHEN", stream.new_files, ParseNewFiles,
                "When to take up new files: never or next-epoch [never]"),
      AddParsed(command, "--on-change", "WHAT", stream.on_change, ParseOnChange,
                "If a state's data or settings have changed: refuse or next-epoch [refuse]"),
  };
  for (CLI::Option* flag : flags) flag->group("Order");
  return flags;
}

absl::StatusOr<int64_t> ParseToken(const std::string& text) {
  if (int64_t token = 0; absl::SimpleAtoi(text, &token)) return token;
  return InvalidArgument(Quoted(text), " is not a whole number; write the token's");
}

// Returns the flags, none of which goes with --ids either.
std::vector<CLI::Option*> AddBatchingFlags(CLI::App& command, StreamOptions& stream) {
  Batching& batching = stream.batching;
  const auto count = [&](const std::string& name, std::optional<uint64_t>& out, const std::string& help) {
    return AddParsed(command, name, "N", out, ParseCount, help);
  };
  std::vector<CLI::Option*> flags = {
      count("--min-length", batching.min_length, "Leave out samples with a shorter ragged field"),
      count("--max-length", batching.max_length, "Or a longer one"),
      count("--max-tokens", batching.max_tokens,
            "In place of --batch-size: the most in each ragged field of a batch, with padding")
          ->excludes("--batch-size"),
      count("--max-batch-size", batching.max_batch_size, "The most samples in such a batch"),
      count("--batch-multiple", batching.batch_multiple, "What their number is a multiple of"),
      count("--pack", batching.pack, "Pack samples into rows of N tokens; --batch-size then counts rows"),
      AddParsed(command, "--end-token", "N", batching.end_token, ParseToken, "Follows each packed sample"),
      AddParsed(command, "--overlong", "KIND", batching.overlong, ParseOverlong,
                "For a sample that can't fit: error, skip, truncate or split [error]"),
      count("--span-samples", batching.span_samples, "How many are sorted or packed together [16384]"),
      command.add_flag("--count-steps", stream.count_steps,
                       "Plan the whole epoch first, and say how many steps it has"),
  };
  for (CLI::Option* flag : flags) flag->group("Lengths");
  return flags;
}

absl::StatusOr<bool> ParseOutput(const std::string& text) {
  if (text == "all" || text == "rank0") return text == "rank0";
  return InvalidArgument(Quoted(text), " is not a choice; write all or rank0");
}

CLI::App& AddLaunch(CLI::App& app, LaunchOptions& options) {
  CLI::App& launch = *app.add_subcommand("launch", "Run a job's ranks: launch --ranks N -- COMMAND...");
  const auto text = [&](const std::string& name, const std::string& placeholder, std::string& out,
                        const std::string& help) {
    launch.add_option(name, out, help)->type_name(placeholder)->take_last();
  };
  AddParsed(launch, "--ranks", "N", options.ranks, ParseCount, "The ranks on each node")->required();
  AddParsed(launch, "--nodes", "N", options.nodes, ParseCount, "The nodes, on each of which this is run [1]");
  AddParsed(launch, "--node-rank", "N", options.node_rank, ParseCount, "This node's number, from 0");
  text("--master", "HOST[:PORT]", options.master, "Node 0, as the others reach it [loopback, and a free port]");
  text("--run-id", "ID", options.run_id, "Tells this run from others [random on one node]");
  text("--server", "ADDRESS", options.server, "Sets SHARDFEED_SERVER for the ranks");
  text("--rendezvous", "ADDRESS", options.rendezvous,
       "Sets SHARDFEED_RENDEZVOUS, which must be one daemon for all nodes");
  AddParsed(launch, "--output", "WHOSE", options.shows_only_rank_0, ParseOutput, "all, with prefixes, or rank0 [all]");
  AddParsed(launch, "--grace", "SECONDS", options.grace, ParseSeconds, "From a signal to stop until KILL [10]");
  return launch;
}

int Fail(const absl::Status& status) {
  std::cerr << "shardfeed: " << Printable(status.message()) << "\n";
  return 1;
}

int Main(int argc, char** argv) {
  NameProcess("shardfeed");
  // gRPC's own log would add lines to an error that already has its one. A launch's ranks decide for themselves.
  if (argc < 2 || argv[1] != std::string("launch")) setenv("GRPC_VERBOSITY", "NONE", 0);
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
  std::string preview;
  const CLI::Option& previews = *pull.add_option("--preview", preview, "Save the first batch's pictures as one sheet")
                                     ->type_name("FILE.png")
                                     ->excludes("--json", "--values");
  CLI::Option* ids_flag =
      AddParsed(pull, "--ids", "I,J", ids, ParseIds, "Fetch these samples as one batch, in place of a stream");
  std::vector<CLI::Option*> order_flags = AddOrderFlags(pull, client, stream);
  for (CLI::Option* flag : AddBatchingFlags(pull, stream)) order_flags.push_back(flag);
  AddViewFlags(pull, stream);
  const CLI::Option& dataset = *pull.get_option("DATASET")->required(false);

  std::string field;
  CLI::App& lengths = AddCommand(app, "lengths", "Print each sample's id, and a ragged field's length in it", client);
  AddViewFlags(lengths, stream);
  lengths.add_option("FIELD", field, "The field's name")->type_name("")->required();

  // The ranks' command is not for CLI11 to interpret.
  LaunchOptions job;
  const CLI::App& launch = AddLaunch(app, job);
  if (argc > 1 && argv[1] == launch.get_name()) {
    char** const dashes = std::find(argv, argv + argc, std::string("--"));
    job.command.assign(std::min(dashes + 1, argv + argc), argv + argc);
    argc = static_cast<int>(dashes - argv);
  }

  RelayTask task = RelayTask::kStream;
  const std::map<std::string, RelayTask> tasks = {{"stream", RelayTask::kStream},
                                                  {"open-ended", RelayTask::kOpenEndedStream},
                                                  {"fetch", RelayTask::kFetch},
                                                  {"describe", RelayTask::kDescribe},
                                                  {"lengths", RelayTask::kLengths}};
  CLI::App& relay = *AddCommand(app, "relay", "Serves the Python package", client).group("");
  relay.add_option("--task", task)->transform(CLI::CheckedTransformer(tasks));
  relay.add_option("--field", field);
  std::vector<uint64_t> versions;
  AddParsed(relay, "--versions", "I,J", versions, ParseIds, "");
  AddOrderFlags(relay, client, stream);
  AddBatchingFlags(relay, stream);
  AddViewFlags(relay, stream);

  pull.callback([&] {
    if (!dataset && stream.view.mixture.sources.empty()) throw CLI::RequiredError("DATASET");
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

  if (launch.parsed()) {
    const absl::StatusOr<int> code = LaunchRanks(job);
    return code.ok() ? *code : Fail(code.status());
  }

  TuneForGrpc(32 << 20);
  if (relay.parsed()) Relay({task, client, stream, field, versions});
  const Output output = values ? Output::kValues : json ? Output::kJson : Output::kSummary;
  const absl::Status result = datasets.parsed()  ? PrintDatasets(client)
                              : status.parsed()  ? PrintStatus(client, watch)
                              : lengths.parsed() ? PrintLengths(client, stream, field)
                              : previews         ? Preview(client, stream, ids, preview)
                              : ids.empty()      ? Pull(client, stream, output)
                                                 : PullIds(client, stream, ids, output);
  return result.ok() ? 0 : Fail(result);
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
