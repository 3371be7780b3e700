#include <iostream>

#include "client/cli/actions.h"
#include "client/cli/datasets.h"
#include "client/cli/launch.h"
#include "client/cli/options.h"
#include "client/cli/pull.h"
#include "client/cli/relay.h"
#include "client/cli/statistics.h"
#include "client/cli/status.h"
#include "common/status.h"
#include "common/tuning.h"

namespace shardfeed {
namespace {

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
  if (argc == 2 && argv[1] == std::string("relay")) Relay();
  ClientOptions client;
  StreamOptions stream;
  CLI::App app("Talks to a shardfeed daemon.", "shardfeed");
  app.require_subcommand(1);
  const CLI::App& datasets = AddCommand(app, "datasets", "List the datasets and their fields", client);

  StatusOptions shown;
  CLI::App& status = AddCommand(app, "status", "Show each job's ranks and their progress", client);
  status.add_option("--job", shown.job, "Only the jobs of this name")->type_name("NAME");
  status.add_flag("--all", shown.all, "Every stream, and every job that has lately ended");
  status.add_flag("--json", shown.json, "Print it as a line of JSON");
  status.add_flag("--watch", shown.watch, "Show it again every second");

  JobToCancel doomed;
  CLI::App& cancel = AddCommand(app, "cancel", "End a job's streams, so that its clients fail", client);
  cancel.add_option("JOB", doomed.name, "Its name, or '' for one that has none")->type_name("")->required();
  cancel.add_option("--run", doomed.run, "Only this run of it")->type_name("ID");
  cancel.add_option("--owner", doomed.token, "The name of its token, if several have such a job")->type_name("NAME");

  const CLI::App& reload = AddCommand(app, "reload", "Have each daemon read its configuration and files again", client);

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

  CLI::App& stats = AddCommand(app, "stats", "Print a field's mean, deviation, minimum and maximum by channel", client);
  AddViewFlags(stats, stream, "--subset");
  stats.add_option("FIELD", field, "The field's name")->type_name("")->required();
  stats.add_flag("--json", json, "Print them as JSON");

  CLI::App& warm = AddCommand(app, "warm", "Fetch a remote dataset into each daemon's disk cache", client);
  AddViewFlags(warm, stream, "--fields");

  // The ranks' command is not for CLI11 to interpret.
  LaunchOptions job;
  const CLI::App& launch = AddLaunch(app, job);
  if (argc > 1 && argv[1] == launch.get_name()) {
    char** const dashes = std::find(argv, argv + argc, std::string("--"));
    job.command.assign(std::min(dashes + 1, argv + argc), argv + argc);
    argc = static_cast<int>(dashes - argv);
  }

  pull.callback([&] {
    if (!dataset && stream.view.mixture.sources.empty()) throw CLI::RequiredError("DATASET");
    for (const CLI::Option* flag : order_flags) {
      if (*flag && *ids_flag) {
        throw CLI::ValidationError(flag->get_name(), "it has no meaning with --ids; remove one of them");
      }
    }
  });
  if (const std::optional<int> code = ParseCommandLine(app, argc, argv)) return *code;

  if (launch.parsed()) {
    const absl::StatusOr<int> code = LaunchRanks(job);
    return code.ok() ? *code : Fail(code.status());
  }

  TuneForGrpc(32 << 20);
  const Output output = values ? Output::kValues : json ? Output::kJson : Output::kSummary;
  const absl::Status result = datasets.parsed()  ? PrintDatasets(client)
                              : status.parsed()  ? PrintStatus(client, shown)
                              : cancel.parsed()  ? CancelJob(client, doomed)
                              : reload.parsed()  ? ReloadDaemons(client)
                              : warm.parsed()    ? WarmCaches(client, stream)
                              : stats.parsed()   ? PrintStatistics(client, stream, field, json)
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
