#include "client/cli/options.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/cli/view_flags.h"
#include "common/address.h"
#include "common/order_names.h"
#include "common/status.h"

namespace shardfeed {
namespace {

absl::StatusOr<Transport> ParseTransport(const std::string& text) {
  if (text == "auto" || text == "grpc") return text == "auto" ? Transport::kAuto : Transport::kGrpc;
  return InvalidArgument(Quoted(text), " is not a transport; choose auto or grpc");
}

absl::StatusOr<int64_t> ParseToken(const std::string& text) {
  if (int64_t token = 0; absl::SimpleAtoi(text, &token)) return token;
  return InvalidArgument(Quoted(text), " is not a whole number; write the token's");
}

}  // namespace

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

void AddViewFlags(CLI::App& command, StreamOptions& stream, absl::string_view only) {
  constexpr char kGroup[] = "View";
  command.add_option("DATASET", stream.dataset, "The dataset's name")->type_name("")->required();
  for (const ViewFlag& flag : ViewFlags()) {
    if (!only.empty() && only != flag.name) continue;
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
  if (!only.empty() && only != "--subset") return;
  command.add_option("--subset", stream.view.subset, "A subset that the dataset declares")
      ->type_name("NAME")
      ->group(kGroup);
  if (!only.empty()) return;
  command.add_flag("--sources", stream.view.sources, "Add each sample's file, object and row")->group(kGroup);
  command.add_flag("--labels", stream.view.labels, "Add labels for a causal model")->group(kGroup);
}

std::vector<CLI::Option*> AddOrderFlags(CLI::App& command, ClientOptions& client, StreamOptions& stream) {
  AddParsed(command, "--transport", "KIND", client.transport, ParseTransport,
            "auto, which shares memory with a daemon on this host, or grpc [auto]");
  const auto count = [&](const std::string& name, auto& out, const std::string& help) {
    return AddParsed(command, name, "N", out, ParseCount, help);
  };
  std::vector<CLI::Option*> flags = {
      count("--rank", stream.rank, "From 0 [the launcher's, or 0]"),
      count("--world-size", stream.world_size, "The number of ranks [the launcher's, or 1]"),
      count("--worker-id", stream.worker_id, "From 0 [0]"),
      count("--num-workers", stream.num_workers, "Workers that share the rank's steps [1]"),
      count("--batch-size", stream.batch_size, "Samples in this rank's batch [32]"),
      command.add_option("--job", stream.job, "Names the job, and has ranks that disagree refused")->type_name("NAME"),
      count("--seed", stream.seed, "With the epoch, decides the order [0]"),
      count("--epoch", stream.epoch, "The first epoch [0]"),
      count("--epochs", stream.epochs, "How many; with --resume, the one under way is the first [1]"),
      count("--last-epoch", stream.last_epoch, "In place of --epochs: the one to end with, from 0")
          ->excludes("--epochs"),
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

}  // namespace shardfeed
