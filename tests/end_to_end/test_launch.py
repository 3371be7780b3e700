"""`shardfeed launch`, with small scripts as ranks."""

import itertools
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import CLIENT, children_of, error_line, parent_of, run, wait_until, words


def launch(*command, **options):
    return [*words(CLIENT, "launch", **options), "--", *map(str, command)]


def shell(script, **options):
    return launch("bash", "-c", script, **options)


def test_ranks_get_torchruns_variables_and_ours_and_their_arguments_as_they_are():
    code = "import json, os, sys; print(json.dumps([dict(os.environ), sys.argv[1:]]))"
    arguments = ["--ranks=", "[a,b]", "", "--", "status", "--help"]
    options = {"ranks": 2, "nodes": 3, "node_rank": 1, "master": "127.0.0.1", "server": "127.0.0.1:7"}
    result = run(*launch(sys.executable, "-c", code, *arguments, **options), env={"OMP_NUM_THREADS": "3"})
    for local, line in enumerate(sorted(result.stdout.splitlines())):
        variables, given = json.loads(line.removeprefix(f"[rank {2 + local}] "))
        expected = {"RANK": 2 + local, "LOCAL_RANK": local, "WORLD_SIZE": 6, "LOCAL_WORLD_SIZE": 2, "GROUP_RANK": 1}
        expected.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=29500, OMP_NUM_THREADS=3, SHARDFEED_SERVER="127.0.0.1:7")
        assert {name: variables[name] for name in expected} == {name: str(value) for name, value in expected.items()}
        assert given == arguments
    assert (local, result.returncode, result.stderr) == (1, 0, "")


def test_two_launches_on_one_node_have_their_own_run_ids():
    ids = [set(run(*shell("echo $TORCHELASTIC_RUN_ID", ranks=2)).stdout.split()[2::3]) for _ in range(2)]
    assert [len(each) for each in (*ids, ids[0] | ids[1])] == [1, 1, 2]


def test_it_runs_pytorch_and_the_loader(shards, lab):
    code = f"""
import shardfeed, torch, torch.distributed as dist
dist.init_process_group("gloo")
with shardfeed.serve({str(shards)!r}, cache_dir={str(lab.cache)!r}, shared=True) as server:
    total = torch.tensor(sum(int(batch.ids[: batch.valid].sum()) for batch in shardfeed.Loader(server=server)))
dist.all_reduce(total)
print(int(total))
dist.destroy_process_group()
"""
    result = run(*launch(sys.executable, "-c", code, ranks=3, output="rank0"), env={"GLOO_SOCKET_IFNAME": "lo"})
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, str(sum(range(1000)))), result.stderr


def test_output_comes_in_whole_lines_with_each_ranks_prefix():
    script = 'for i in $(seq 300); do printf "a$RANK"; printf "b\\n"; done; echo oops >&2; printf last'
    result = run(*shell(script, ranks=3))
    assert sorted(result.stdout.splitlines()) == [
        f"[rank {r}] {text}" for r in range(3) for text in [f"a{r}b"] * 300 + ["last"]
    ]
    assert sorted(result.stderr.splitlines()) == [f"[rank {rank}] oops" for rank in range(3)]
    result = run(*shell(script, ranks=3, output="rank0"))
    assert (result.stdout, result.stderr) == ("a0b\n" * 300 + "last", "oops\n")


def test_the_first_failure_stops_the_others_and_its_last_lines_come_last(tmp_path):
    script = f"""
        cd {tmp_path}
        case $RANK in
          0) trap 'echo stopping >&2; exit 9' TERM; touch 0; sleep 600 & wait ;;
          1) until [[ -e 0 && -e 2 ]]; do sleep 0.01; done; seq 30 >&2; exit 7 ;;
          2) trap '' TERM; touch 2; exec sleep 600 ;;
        esac"""
    result = run(*shell(script, ranks=3, grace=5, output="rank0"))
    report = ["shardfeed: rank 1 exited with code 7; its last lines:", *(f"  {line}" for line in range(11, 31))]
    assert (result.returncode, result.stderr.splitlines()) == (7, ["stopping", *report])


def test_a_rank_that_is_killed_or_cannot_start_is_reported():
    result = run(*shell("[[ $RANK == 1 ]] && kill -SEGV $$; sleep 600", ranks=2))
    assert (result.returncode, "rank 1 was killed by signal 11" in result.stderr) == (139, True)
    result = run(*launch("no-such-program", ranks=1))
    assert (result.returncode, "can't run 'no-such-program'" in result.stderr.splitlines()[-1]) == (127, True)


# Each rank starts a grandchild that leaves its session, and prints both their ids.
WITH_GRANDCHILD = "setsid sleep 600 & echo $$ $!; "


def started(lab, script, **options):
    process = lab.start(shell(script, ranks=2, **options), start_new_session=True, stdin=subprocess.DEVNULL)
    lines = itertools.islice((line for line in process.stdout if not line.endswith("y\n")), 2)
    return process, [int(word) for line in lines for word in line.split()[2:]]


def test_ctrl_c_reaches_each_rank_once_and_gives_it_time(lab):
    # Ctrl-C is held from before the rank says that it is ready. A shell's trap could run before its `wait`.
    code = """
import os, signal, subprocess
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
os.write(1, b"%d %d\\n" % (os.getpid(), subprocess.Popen(["sleep", "600"], start_new_session=True).pid))
signal.sigwait([signal.SIGINT])
os.write(1, b"saving\\n")
again = signal.sigtimedwait([signal.SIGINT], 0.1 + int(os.environ["RANK"]) / 2)
os.write(1, b"interrupted again\\n" if again else b"saved\\n")
raise SystemExit(1)
"""
    process, ids = started(lab, shlex.join(["exec", sys.executable, "-c", code]))
    os.killpg(process.pid, signal.SIGINT)
    output = process.stdout.read()
    assert sorted(output.splitlines()) == [f"[rank {rank}] {text}" for rank in range(2) for text in ("saved", "saving")]
    assert process.wait() == 130
    assert not any(map(parent_of, ids))


@pytest.mark.parametrize("victim", ["front", "its group", "keeper"])
def test_no_orphan_is_left_when_the_launcher_is_killed(lab, victim):
    process, ids = started(lab, "trap '' TERM INT HUP; " + WITH_GRANDCHILD + "yes")  # Nobody reads all that.
    (keeper,) = children_of(process.pid)
    os.kill({"front": process.pid, "its group": -process.pid, "keeper": keeper}[victim], signal.SIGKILL)
    wait_until(lambda: not any(map(parent_of, [*ids, keeper])), "all have ended")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_reader_that_stalls_does_not_keep_the_launcher_alive(lab, how):
    # It fills the pipe that nobody reads, but not its own.
    process, ids = started(lab, "echo $$; sleep 0.2; yes | head -c 50000", grace=0.2)
    (keeper,) = children_of(process.pid)
    wait_until(lambda: not any(map(parent_of, ids)), "the ranks have ended")
    process.send_signal(how)
    wait_until(lambda: not parent_of(keeper), "the launcher has ended")


@pytest.mark.parametrize(("output", "prompt"), [("all", "[rank 0] Go? "), ("rank0", "Go? ")])
def test_a_prompt_is_shown_and_answered(lab, output, prompt):
    process = lab.start(
        shell("printf 'Go? '; read -r answer; echo $answer", ranks=1, output=output), stdin=subprocess.PIPE
    )
    assert os.read(process.stdout.fileno(), 100).decode() == prompt
    assert process.communicate("yes\n") == ("yes\n", "")


def test_ctrl_z_pauses_the_ranks(lab):
    process, ids = started(lab, "echo $$; exec sleep 600")
    for how, state in [(signal.SIGTSTP, ") T "), (signal.SIGCONT, ") S ")]:
        process.send_signal(how)
        paths = [Path(f"/proc/{pid}/stat") for pid in (process.pid, *ids)]
        wait_until(lambda paths=paths, state=state: all(state in path.read_text() for path in paths), "all follow")


def test_the_report_has_each_rank_that_failed_by_itself_and_errors_after_late_output(tmp_path):
    script = f"""
        echo error $RANK >&2; seq 100; printf '10%%\\r20%%\\r'
        : >{tmp_path}/$WORLD_SIZE-$RANK
        until [[ -e {tmp_path}/$WORLD_SIZE-$((WORLD_SIZE - 1 - RANK)) ]]; do :; done  # They end together.
        exit $((3 + RANK))"""
    result = run(*shell(script, ranks=1))
    assert result.stderr.splitlines()[-3:] == ["  100", "  20%", "  error 0"]
    assert run(*shell(script, ranks=2)).stderr.count("its last lines") == 2


def test_what_ranks_leave_behind_is_ended(lab):
    process, ids = started(lab, WITH_GRANDCHILD)
    assert process.wait(60) == 0
    assert not any(map(parent_of, ids))


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ({"ranks": 0}, "--ranks is 0"),
        ({}, "--ranks"),
        ({"ranks": 1, "nodes": 2}, "--node-rank"),
        ({"ranks": 1, "nodes": 2, "node_rank": 2, "master": "127.0.0.1"}, "out of range"),
        ({"ranks": 1, "master": "a b"}, "not an address"),
        ({"ranks": 1, "output": "some"}, "all or rank0"),
    ],
)
def test_bad_flags(options, part):
    assert part in error_line(run(*launch("true", **options)))


def test_a_missing_command():
    assert "after --" in error_line(run(CLIENT, "launch", ranks=2))
