#include "client/launch/launcher.h"

#include <climits>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

// The names of a launcher's variables.
struct Launcher {
  const char* rank;
  const char* world_size;
  const char* local_rank = "";
  const char* local_world_size = "";
  const char* run = "";
  const char* sign = "";  // Must be set too.
};

constexpr char kWorldSize[] = "WORLD_SIZE";
constexpr char kSlurmRank[] = "SLURM_PROCID";
constexpr char kJobIndex[] = "JOB_COMPLETION_INDEX";

// The first that has set both its rank and its size holds, so one that runs inside another comes before it.
constexpr Launcher kLaunchers[] = {
    {"RANK", kWorldSize, "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {"HOROVOD_RANK", "HOROVOD_SIZE", "HOROVOD_LOCAL_RANK", "HOROVOD_LOCAL_SIZE", "HOROVOD_GLOO_RENDEZVOUS_PORT"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE",
     "PMIX_NAMESPACE"},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"},
    // MPICH's and Intel's mpirun. Slurm may set the first two as well.
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "I_MPI_HYDRA_UUID", "MPI_LOCALRANKID"},
    // A batch script has SLURM_PROCID and SLURM_NTASKS too, though it is one process. Only a step has this size.
    {kSlurmRank, "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"},
    {"PMI_RANK", "PMI_SIZE"},
    {kJobIndex, kWorldSize, "LOCAL_RANK"},
};

absl::StatusOr<std::optional<uint64_t>> Number(const char* name) {
  if (!IsSet(name)) return std::nullopt;
  const absl::StatusOr<uint64_t> value = ParseCount(Variable(name));
  if (!value.ok()) return About(absl::StrCat("the variable ", name), value.status());
  return *value;
}

std::optional<uint64_t> Hint(const char* name) { return Number(name).value_or(std::nullopt); }

const Launcher* FindLauncher() {
  for (const Launcher& each : kLaunchers) {
    if (!IsSet(each.rank) || !IsSet(each.world_size) || (*each.sign != 0 && !IsSet(each.sign))) continue;
    // A script may export WORLD_SIZE and leave the rank to its launcher. Another size is an outer launcher's.
    if (!IsSet(kWorldSize) || Variable(kWorldSize) == Variable(each.world_size)) return &each;
  }
  return nullptr;
}

// Under `srun --pty bash` the other tasks' shells have ended. Steps that are started from there inherit the port, but
// their tasks have no terminal. With `srun --pty PROGRAM` all tasks run, and no shell has made a process group.
std::optional<Launch> AloneInSlurmShell(pid_t trainer) {
  if (!IsSet("SLURM_PTY_PORT") || Variable(kSlurmRank) != "0") return std::nullopt;
  std::string line;
  std::getline(std::ifstream(absl::StrCat("/proc/", Hint("SLURM_TASK_PID").value_or(0), "/stat")), line);
  std::istringstream task(line.substr(line.rfind(')') + 1));
  std::string ignored;
  pid_t group = 0;
  int terminal = 0;
  if (!(task >> ignored >> ignored >> group >> ignored >> terminal)) {
    return Launch{.warning = Variable("SLURM_STEP_NUM_TASKS") == "1"
                                 ? ""
                                 : "this seems to run in the shell of `srun --pty`, so it reads all the data; if it is "
                                   "one of a step's tasks, unset SLURM_PTY_PORT"};
  }
  return terminal != 0 && group != getpgid(trainer) ? std::optional(Launch()) : std::nullopt;
}

// Lightning's own launcher sets no RANK.
std::optional<uint64_t> RankByNode() {
  const std::optional<uint64_t> node = Hint("NODE_RANK");
  const std::optional<uint64_t> local = Hint("LOCAL_RANK");
  const std::optional<uint64_t> on_each = Hint("LOCAL_WORLD_SIZE");
  if (IsSet("RANK") || !IsSet(kWorldSize) || !node || !local || (*node > 0 && !on_each)) return std::nullopt;
  return *node * on_each.value_or(0) + *local;
}

absl::StatusOr<Launch> PlaceBy(const Launcher& launcher) {
  SF_ASSIGN_OR_RETURN(const std::optional<uint64_t> rank, Number(launcher.rank));
  SF_ASSIGN_OR_RETURN(const std::optional<uint64_t> world_size, Number(launcher.world_size));
  Launch launch{.rank = rank.value_or(0),
                .world_size = world_size.value_or(1),
                .source = rank ? absl::StrCat(launcher.rank, " and ", launcher.world_size) : "",
                .local_rank = Hint(launcher.local_rank),
                .local_world_size = Hint(launcher.local_world_size)};
  const bool by_slurm = launcher.rank == kSlurmRank;
  if (by_slurm && Variable("SLURM_STEP_NUM_NODES") == "1") launch.local_world_size = launch.world_size;
  launch.spans_hosts =
      launch.local_world_size ? launch.local_world_size < launch.world_size : by_slurm || launcher.rank == kJobIndex;
  return launch;
}

absl::StatusOr<Launch> FindPlace(const Launcher* launcher, bool has_rank, bool has_size, pid_t trainer) {
  const std::optional<uint64_t> by_node = RankByNode();
  if (launcher != nullptr && !by_node && !(IsSet("RANK") && launcher != kLaunchers)) {
    const std::optional<Launch> alone = launcher->rank == kSlurmRank ? AloneInSlurmShell(trainer) : std::nullopt;
    return alone ? *alone : PlaceBy(*launcher);
  }
  SF_ASSIGN_OR_RETURN(Launch launch, PlaceBy(kLaunchers[0]));
  if (by_node) {
    launch.rank = *by_node;
    launch.source = "NODE_RANK, LOCAL_RANK and WORLD_SIZE";
  } else if (has_rank || IsSet("RANK")) {
    return launch;
  } else if (launch.world_size > 1) {
    return InvalidArgument("the variable RANK is not set, though WORLD_SIZE is; set it, or give the rank as an option");
  } else if (IsSet(kJobIndex) && has_size) {
    SF_ASSIGN_OR_RETURN(const std::optional<uint64_t> index, Number(kJobIndex));
    return Launch{.rank = *index, .source = kJobIndex, .spans_hosts = true};
  } else if (IsSet(kJobIndex)) {
    launch.warning =
        "this pod of an indexed Job reads all the data, since WORLD_SIZE is not set; set it to the Job's completions, "
        "or give rank 0 and world size 1 if each pod trains alone";
  }
  return launch;
}

// torchrun makes the folder of a rank's error file as it starts the rank.
std::optional<std::chrono::milliseconds> AgeOfAttempt() {
  const std::filesystem::path file = Variable("TORCHELASTIC_ERROR_FILE");
  std::error_code error;
  const auto made = std::filesystem::last_write_time(file.parent_path(), error);
  if (error || file.filename() != "error.json") return std::nullopt;
  const auto age = std::chrono::ceil<std::chrono::milliseconds>(std::filesystem::file_time_type::clock::now() - made);
  return std::max(age, std::chrono::milliseconds(0));
}

void NameRun(const Launcher* launcher, Launch& launch) {
  std::vector<std::string> parts;
  const auto add = [&](const char* name, absl::string_view prefix = "") {
    if (IsSet(name) && Variable(name) != "none") parts.push_back(absl::StrCat(prefix, Variable(name)));
  };
  const bool by_slurm = launcher != nullptr && launcher->rank == kSlurmRank;
  add("SHARDFEED_RUN_ID");
  if (by_slurm) parts.push_back(absl::StrCat("slurm-", Variable("SLURM_JOB_ID"), ".", Variable("SLURM_STEP_ID")));
  if (launcher != nullptr) add(launcher->run);
  if (const std::string pod = Variable("HOSTNAME"); launcher != nullptr && launcher->rank == kJobIndex) {
    if (pod.ends_with("-" + Variable(kJobIndex))) parts.push_back(pod.substr(0, pod.rfind('-')));  // The Job's name.
  }
  add("TORCHELASTIC_RUN_ID");
  if (IsSet("MASTER_ADDR")) parts.push_back(absl::StrCat(Variable("MASTER_ADDR"), ":", Variable("MASTER_PORT")));
  // Each of torchrun's nodes counts restarts by itself, so on several the counts say nothing.
  if (IsSet("TORCHELASTIC_RESTART_COUNT") && launch.spans_hosts) {
    add(kWorldSize, "size-");
    launch.age = AgeOfAttempt();
  } else {
    add(by_slurm ? "SLURM_RESTART_COUNT" : "TORCHELASTIC_RESTART_COUNT", "restart-");
  }
  launch.run = absl::StrJoin(parts, "/");
}

}  // namespace

std::string MachineName() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  return name;
}

absl::StatusOr<Launch> ReadLaunch(std::optional<uint64_t> rank, std::optional<uint64_t> world_size, pid_t trainer) {
  if (!rank && world_size == 1) rank = 0;
  const Launcher* const launcher = FindLauncher();
  const absl::StatusOr<Launch> found = FindPlace(launcher, rank.has_value(), world_size.has_value(), trainer);
  if (!found.ok() && !(rank && world_size)) return found.status();
  Launch launch = found.value_or(Launch());
  NameRun(launcher, launch);
  // A process that names another rank may drive several devices.
  if (rank.value_or(launch.rank) != launch.rank) launch.local_rank.reset();
  if (rank && world_size) launch.warning.clear();
  launch.rank = rank.value_or(launch.rank);
  launch.world_size = world_size.value_or(launch.world_size);
  return launch;
}

}  // namespace shardfeed
