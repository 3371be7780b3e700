#!/usr/bin/env bash
# Runs the GPU tests and benchmarks of this bundle, or those that are named: run.sh [--rehearse] [CHECK...]
# It exits with 0 if all that this machine's GPUs can show has passed, 77 if a check was skipped, and else 1.
# With --rehearse it runs their counterparts on the CPU, to show that the bundle works on this machine.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")" || exit 1
bundle=$PWD

# In order, each with the seconds that it may take. Together they are five minutes.
all_checks=(suite trainer loader all-reduce to-device cores)
declare -A limits=([suite]=75 [trainer]=20 [loader]=30 [all-reduce]=25 [to-device]=80 [cores]=70)

bundled() { LD_LIBRARY_PATH=$libraries SERVER_PROGRAM=$bundle/bin/shardfeed-server "$@"; }
python() { PYTHONPATH=$bundle/python:${PYTHONPATH:-} python3 -u -W ignore "python/$1" "${@:2}"; }

# One rank alone runs none of NCCL's kernels, so on one GPU two ranks pose as hosts.
launch() {
  # shellcheck disable=SC2016 # Each rank expands it.
  ((gpus > 1)) || set -- bash -c 'NCCL_HOSTID=rank-$RANK NCCL_SOCKET_IFNAME=lo exec "$@"' - "$@"
  bundled bin/shardfeed launch --ranks "$ranks" --output rank0 -- "$@"
}

check_suite() {
  local program=bin/collective_test filter='*' shards=4 shard ids=() failed=0
  [[ $device == cpu ]] || program=bin/gpu_test
  if [[ $device == cuda ]] && ((gpus == 1)); then
    filter='-*SeveralDevices*'
    echo "left out, since it needs two GPUs: one process that drives several"
  fi
  for ((shard = 0; shard < shards; ++shard)); do
    GTEST_TOTAL_SHARDS=$shards GTEST_SHARD_INDEX=$shard bundled "$program" --gtest_filter="$filter" 2>&1 |
      sed -uE '/^(\[(-|=| RUN)|Note|[0-9 :.-]+(info|warning):|$)/d; /SKIPPED/q1' &
    ids+=($!)
  done
  for shard in "${ids[@]}"; do wait "$shard" || failed=1; done
  return "$failed"
}

learns() { awk '/^test accuracy/ { print; accuracy = $3 + 0 } END { exit accuracy < 82 }'; }

check_trainer() {
  local train=(bin/train_fashion --device "$device" --epochs 6)
  bundled "${train[@]}" | learns && launch "${train[@]}" --global-batch $((240 / ranks * ranks)) | learns
}

check_loader() { python check_loader.py fashion/data "$device"; }

check_all-reduce() {
  for sizes in gradients-*.txt; do
    printf 'seconds for %s on %s ranks: ' "$sizes" "$ranks"
    launch "bin/$([[ $device == cpu ]] || echo gpu_)all_reduce" "$sizes" 3 || return
  done
}

measure() { python measure.py data --folder "$scratch" && python measure.py "$@" --folder "$scratch"; }
check_to-device() { measure to-device --device "$device" --rounds 3 --seconds 0.5; }
check_cores() { measure cores; }

lacks() {
  case $1 in
  cores) ;;
  *) [[ $device == cpu ]] || ((gpus > 0)) || echo "there is no GPU" ;;
  esac
  case $1 in
  loader) python3 -c 'import torch' 2>/dev/null || echo "python3 has no torch" ;;
  to-device | cores) python3 -c 'import h5py, torch' 2>/dev/null || echo "python3 lacks h5py or torch" ;;
  esac
}

# `timeout` runs programs, and ends their children too, so each check is this script again.
if [[ ${1:-} == --within ]]; then
  "check_$2"
  exit
fi

export device=cuda gpus ranks libraries=$bundle/lib scratch
[[ ${1:-} == --rehearse ]] && device=cpu && shift
(($#)) || set -- "${all_checks[@]}"
for check in "$@"; do
  [[ -v limits[$check] ]] || { echo "run.sh: '$check' is not a check; give some of: ${all_checks[*]}" >&2 && exit 2; }
done

gpus=$(nvidia-smi -L 2>/dev/null | grep -c '^GPU')
[[ -v CUDA_VISIBLE_DEVICES ]] && ((gpus > 0)) && gpus=$(tr , '\n' <<<"$CUDA_VISIBLE_DEVICES" | grep -c '^[^-]')
ranks=$((gpus > 1 ? gpus : 2))
nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null
torch_nccl=$(python3 -c 'import nvidia.nccl as package; print(list(package.__path__)[0] + "/lib")' 2>/dev/null)
for folder in "$torch_nccl" "${LD_LIBRARY_PATH:-}"; do libraries+=${folder:+:$folder}; done

scratch=$(mktemp -d)
export XDG_CACHE_HOME=$scratch/cache SHARDFEED_SERVER=unix:$scratch/socket
LD_LIBRARY_PATH=$libraries bin/shardfeed-server --config fashion/fashion.toml --listen "$SHARDFEED_SERVER" >"$scratch/log" 2>&1 &
daemon=$!
trap 'kill "$daemon" ${running:-} 2>/dev/null; wait; rm -rf "$scratch"' EXIT

results=()
for check in "$@"; do
  printf '\n==> %s\n' "$check"
  began=$SECONDS limit=$((limits[$check] * ${PATIENCE:-1}))
  if reason=$(lacks "$check" | head -1) && [[ -n $reason ]]; then
    result="SKIPPED, since $reason"
  else
    timeout --kill-after 3 "$limit" ./run.sh --within "$check" 2>&1 &
    running=$!
    wait "$running"
    case $? in
    0) result="passed in $((SECONDS - began)) s" ;;
    124 | 137) result="FAILED: not done in $limit s; PATIENCE=3 would give it three times as long" ;;
    *) result=FAILED ;;
    esac
    running=
  fi
  results+=("$check: $result")
  echo "${results[-1]}"
done

printf '\n'
printf '%s\n' "${results[@]}"
[[ ${results[*]} != *FAILED* ]] || exit 1
[[ ${results[*]} != *SKIPPED* ]] || exit 77
