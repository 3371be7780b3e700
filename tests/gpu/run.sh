#!/usr/bin/env bash
# Runs the GPU tests and benchmarks of this bundle. It exits with 0 if all passed, 77 if any was skipped, and else 1.
# With --rehearse it runs their counterparts on the CPU, to show that the bundle works on this machine.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")" || exit 1
bundle=$PWD
device=cuda suite=gpu_test bench=gpu_all_reduce ranks=$(nvidia-smi -L 2>/dev/null | grep -c '^GPU')
[[ -v CUDA_VISIBLE_DEVICES ]] && ((ranks > 0)) && ranks=$(tr , '\n' <<<"$CUDA_VISIBLE_DEVICES" | grep -c '^[^-]')
[[ ${1:-} == --rehearse ]] && device=cpu suite=collective_test bench=all_reduce ranks=2

libraries=$bundle/lib
torch_nccl=$(python3 -c 'import nvidia.nccl as package; print(list(package.__path__)[0] + "/lib")' 2>/dev/null)
for folder in "$torch_nccl" "${LD_LIBRARY_PATH:-}"; do libraries+=${folder:+:$folder}; done
bundled() { LD_LIBRARY_PATH=$libraries SERVER_PROGRAM=$bundle/bin/shardfeed-server timeout 480 "$@"; }
export XDG_CACHE_HOME=$bundle/cache SHARDFEED_SERVER=unix:/tmp/shardfeed-gpu-check-$$

results=()
check() {
  local name=$1 result=FAILED
  shift
  printf '\n==> %s\n' "$name"
  if ((ranks == 0)); then
    result="SKIPPED, since there is no GPU"
  elif "$@" 2>&1 | tee log; then
    result=passed
    grep -q 'SKIPPED' log && result="passed, but partly SKIPPED"
  fi
  results+=("$name: $result")
}

# One rank alone runs none of NCCL's kernels, so on one GPU two ranks pose as hosts.
posing=() how=
if ((ranks == 1)); then
  # shellcheck disable=SC2016 # Each rank expands it.
  ranks=2 how=" that pose as hosts" posing=(bash -c 'NCCL_HOSTID=rank-$RANK NCCL_SOCKET_IFNAME=lo exec "$@"' -)
fi

launch() { bundled bin/shardfeed launch --ranks "$ranks" --output rank0 -- "${posing[@]}" "$@"; }

train() {
  launch bin/train_fashion --device "$device" --global-batch $((240 / ranks * ranks)) |
    awk '{ print } /^test accuracy/ { accuracy = $3 + 0 } END { exit accuracy < 85 }'
}

loader() { PYTHONPATH=$bundle/python timeout 120 python3 check_loader.py fashion/data "$device"; }

if ((ranks > 0)); then
  LD_LIBRARY_PATH=$libraries bin/shardfeed-server --config fashion/fashion.toml --listen "$SHARDFEED_SERVER" &
  trap 'kill $!' EXIT
fi
check "conformance suite on $device" bundled "bin/$suite" --gtest_brief=1
[[ -z $how ]] || check "example trainer on one rank" bundled bin/train_fashion --device "$device"
check "example trainer on $ranks ranks$how" train
if python3 -c 'import torch' 2>/dev/null; then
  check "torch loader with device=$device" loader
else
  results+=("torch loader with device=$device: SKIPPED, since python3 has no torch")
fi
for sizes in gradients-*.txt; do
  check "seconds to all-reduce $sizes on $ranks ranks$how" launch "bin/$bench" "$sizes" 21
done

printf '\n'
printf '%s\n' "${results[@]}"
[[ ${results[*]} != *FAILED* ]] || exit 1
[[ ${results[*]} != *SKIPPED* ]] || exit 77
