#include "client/launcher.h"

#include <vector>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {

absl::StatusOr<Launch> ReadLaunch(const std::function<const char*(const char*)>& get) {
  const auto text = [&](const char* name) { return std::string(get(name) == nullptr ? "" : get(name)); };
  const auto number = [&](const char* name) -> absl::StatusOr<std::optional<uint64_t>> {
    if (text(name).empty()) return std::nullopt;
    const absl::StatusOr<uint64_t> value = ParseCount(text(name));
    if (!value.ok()) return About(absl::StrCat("the variable ", name), value.status());
    return *value;
  };
  // A batch script has SLURM_PROCID and SLURM_NTASKS too, though it is one process. Only a step has this variable.
  const bool by_slurm = text("RANK").empty() && text("WORLD_SIZE").empty() && !text("SLURM_STEP_NUM_TASKS").empty();
  Launch launch;
  SF_ASSIGN_OR_RETURN(launch.rank, number(by_slurm ? "SLURM_PROCID" : "RANK"));
  SF_ASSIGN_OR_RETURN(launch.world_size, number(by_slurm ? "SLURM_STEP_NUM_TASKS" : "WORLD_SIZE"));

  // Only a group needs these, and it can do without.
  launch.local_rank = number(by_slurm ? "SLURM_LOCALID" : "LOCAL_RANK").value_or(std::nullopt);
  launch.local_world_size = number("LOCAL_WORLD_SIZE").value_or(std::nullopt);
  if (by_slurm && text("SLURM_STEP_NUM_NODES") == "1") launch.local_world_size = launch.world_size;
  launch.spans_hosts = launch.local_world_size ? launch.local_world_size < launch.world_size : by_slurm;

  std::vector<std::string> parts;
  if (by_slurm) parts.push_back(absl::StrCat("slurm-", text("SLURM_JOB_ID"), ".", text("SLURM_STEP_ID")));
  if (const std::string id = text("TORCHELASTIC_RUN_ID"); !id.empty() && id != "none") parts.push_back(id);
  if (!text("MASTER_ADDR").empty()) parts.push_back(absl::StrCat(text("MASTER_ADDR"), ":", text("MASTER_PORT")));
  if (const std::string restarts = text(by_slurm ? "SLURM_RESTART_COUNT" : "TORCHELASTIC_RESTART_COUNT");
      !restarts.empty()) {
    parts.push_back("restart-" + restarts);
  }
  launch.run = absl::StrJoin(parts, "/");
  return launch;
}

}  // namespace shardfeed
