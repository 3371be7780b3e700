#include "client/launch/launcher.h"

#include <vector>

#include "absl/strings/str_join.h"
#include "common/small_file.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {

namespace {

absl::StatusOr<Launch> ReadVariables() {
  const auto number = [&](const char* name) -> absl::StatusOr<std::optional<uint64_t>> {
    if (Variable(name).empty()) return std::nullopt;
    const absl::StatusOr<uint64_t> value = ParseCount(Variable(name));
    if (!value.ok()) return About(absl::StrCat("the variable ", name), value.status());
    return *value;
  };
  // A batch script has SLURM_PROCID and SLURM_NTASKS too, though it is one process. Only a step has this variable.
  const bool by_slurm =
      Variable("RANK").empty() && Variable("WORLD_SIZE").empty() && !Variable("SLURM_STEP_NUM_TASKS").empty();
  Launch launch;
  SF_ASSIGN_OR_RETURN(launch.rank, number(by_slurm ? "SLURM_PROCID" : "RANK"));
  SF_ASSIGN_OR_RETURN(launch.world_size, number(by_slurm ? "SLURM_STEP_NUM_TASKS" : "WORLD_SIZE"));

  // Only a group needs these, and it can do without.
  launch.local_rank = number(by_slurm ? "SLURM_LOCALID" : "LOCAL_RANK").value_or(std::nullopt);
  launch.local_world_size = number("LOCAL_WORLD_SIZE").value_or(std::nullopt);
  if (by_slurm && Variable("SLURM_STEP_NUM_NODES") == "1") launch.local_world_size = launch.world_size;
  launch.spans_hosts = launch.local_world_size ? launch.local_world_size < launch.world_size : by_slurm;

  std::vector<std::string> parts;
  if (by_slurm) parts.push_back(absl::StrCat("slurm-", Variable("SLURM_JOB_ID"), ".", Variable("SLURM_STEP_ID")));
  if (const std::string id = Variable("TORCHELASTIC_RUN_ID"); !id.empty() && id != "none") parts.push_back(id);
  if (!Variable("MASTER_ADDR").empty()) {
    parts.push_back(absl::StrCat(Variable("MASTER_ADDR"), ":", Variable("MASTER_PORT")));
  }
  if (const std::string restarts = Variable(by_slurm ? "SLURM_RESTART_COUNT" : "TORCHELASTIC_RESTART_COUNT");
      !restarts.empty()) {
    parts.push_back("restart-" + restarts);
  }
  launch.run = absl::StrJoin(parts, "/");
  return launch;
}

}  // namespace

absl::StatusOr<Launch> ReadLaunch(bool knows_its_place) {
  absl::StatusOr<Launch> launch = ReadVariables();
  if (!launch.ok() && knows_its_place) return Launch();
  return launch;
}

}  // namespace shardfeed
