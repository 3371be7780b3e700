"""The C++ example on Fashion-MNIST, under `shardfeed launch`."""

import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import BUILD, CLIENT, ROOT, children_of, error_line, make_certificate, run, succeed, words

TRAINER = BUILD / "client" / "examples" / "train_fashion"
pytestmark = pytest.mark.unsanitized


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, succeed(
        sys.executable, ROOT / "client/examples/demo.py", programs=BUILD / "bin", trainer=TRAINER, folder=folder
    )


@pytest.fixture
def daemon(lab, demo):
    return lab.serve(config=demo[0] / "fashion.toml")


def command(daemon, ranks, launch=None, **flags):
    launcher = words(CLIENT, "launch", ranks=ranks, server=daemon.address, output="rank0", **launch or {})
    return [*launcher, "--", *words(TRAINER, **{"epochs": 1, "log_every": 5, **flags})]


def kill_rank(launcher, rank):
    (keeper,) = children_of(launcher.pid)
    mark = f"\0RANK={rank}\0".encode()
    os.kill(
        next(pid for pid in children_of(keeper) if mark in Path(f"/proc/{pid}/environ").read_bytes()), signal.SIGKILL
    )


def curve(output):
    return {
        (int(epoch), int(step)): float(loss)
        for epoch, step, loss in re.findall(r"epoch (\d+) step (\d+)/\d+ loss (\S+)", output)
    }


def result(output):
    right, loss = re.search(r"\((\d+) of 10000 images\), loss (\S+)", output).groups()
    return int(right), float(loss)


def assert_same_training(output, expected):
    np.testing.assert_allclose(
        list(curve(output).values()), [curve(expected)[step] for step in curve(output)], rtol=1e-4
    )
    assert result(output)[0] == pytest.approx(result(expected)[0], abs=2)
    assert result(output)[1] == pytest.approx(result(expected)[1], abs=2e-4)


def test_the_demo_ends_with_at_least_85_percent(demo):
    assert result(demo[1].splitlines()[-1])[0] >= 8500
    assert "words came exactly once" in demo[1]


def test_any_ranks_and_nodes_give_the_same_loss_curve(lab, daemon):
    # 252 leaves a short last step, and fillers in it and in the test set on seven ranks.
    alone = succeed(*command(daemon, 1, global_batch=252))
    assert len(curve(alone)) == 48
    for ranks in (4, 7):
        together = succeed(*command(daemon, ranks, global_batch=252))
        assert curve(together).keys() == curve(alone).keys()
        assert_same_training(together, alone)
    places = [{"nodes": 2, "node_rank": node, "master": "127.0.0.1:1"} for node in range(2)]
    nodes = [lab.start(command(daemon, 2, place, global_batch=252)) for place in places]
    assert nodes[1].communicate() == ("", "")
    assert_same_training(nodes[0].communicate()[0], alone)


def test_a_killed_rank_is_named_and_the_run_resumes_through_a_restart_of_the_daemon(lab, daemon, demo):
    unbroken = succeed(*command(daemon, 4, epochs=2))
    training = command(daemon, 4, epochs=2, checkpoint=lab.folder / "saved")
    killed = lab.start(training)
    assert any("epoch 0 step 100/" in line for line in killed.stdout)
    kill_rank(killed, 2)
    assert "shardfeed: rank 2 was killed by signal 9" in killed.communicate()[1].splitlines()[-1]
    assert killed.returncode == 137

    resumed = lab.start(training)
    assert resumed.stdout.readline().startswith("resuming after")
    first = resumed.stdout.readline()
    daemon.stop(signal.SIGKILL)
    lab.serve(config=demo[0] / "fashion.toml", listen=daemon.address)
    output = first + resumed.stdout.read()
    assert (0, 100) < min(curve(output)) < max(curve(output)) == (1, 250)
    assert curve(output).items() <= curve(unbroken).items()
    assert result(output) == result(unbroken)


def test_the_launcher_blames_the_rank_that_failed_even_if_others_exit_first(lab, daemon):
    script = f"""
        ((RANK)) && trap '' TERM  # So that each of the others has its say.
        "$0" --checkpoint {lab.folder}/none/saved --log-every 1 && exit
        ((RANK)) && exit 1
        sleep 0.5; exit 7"""
    ended = run(*words(CLIENT, "launch", ranks=3, server=daemon.address), "--", "bash", "-c", script, TRAINER)
    assert ended.returncode == 7
    assert "[rank 2] train_fashion: rank 0 failed: " in ended.stderr
    assert "saved.partial: it can't be written" in ended.stderr.splitlines()[-1]


@pytest.mark.parametrize("victim", [1, 3])
def test_every_node_names_the_rank_that_was_killed(lab, daemon, victim):
    launch = words(CLIENT, "launch", ranks=2, nodes=2, master="127.0.0.1", run_id="r", server=daemon.address)
    trainer = words(TRAINER, log_every=1, epochs=1000)
    nodes = [lab.start([*launch, f"--node-rank={node}", "--", *trainer]) for node in range(2)]
    assert "epoch 0" in nodes[0].stdout.readline()
    kill_rank(nodes[victim // 2], victim)
    causes = re.findall(r"\] train_fashion: (rank \d \w+)", "".join(node.communicate()[1] for node in nodes))
    assert set(causes) == {f"rank {victim} died"}
    assert nodes[victim // 2].returncode == 137


def test_asking_for_a_gpu_where_there_is_none_is_a_clear_error():
    line = error_line(run(TRAINER, device="cuda", env={"CUDA_VISIBLE_DEVICES": ""}))
    assert re.search("there is no usable GPU|built without CUDA", line)


def test_ranks_on_several_hosts_may_not_listen_on_loopback(lab, daemon):
    request = {"rank": 1, "world_size": 2, "machine": "elsewhere", "settings": "Gloo with fusion_bytes 10M"}
    rank = lab.start([TRAINER], env={"SHARDFEED_SERVER": daemon.address, "RANK": "0", "WORLD_SIZE": "2"})
    answer = daemon.grpcurl(
        "shardfeed.v1.Rendezvous/Join", request={**request, "job": "train_fashion", "timeout_milliseconds": 50_000}
    )
    for message in (answer.stderr, rank.communicate()[1]):
        assert "set SHARDFEED_HOST there" in message


def test_a_group_forms_and_trains_on_a_daemon_with_tls_and_tokens(lab, demo):
    authority = make_certificate(lab.folder, "authority")
    certificate, key = make_certificate(lab.folder, "server", authority)
    (lab.folder / "tokens.toml").write_text('[token.a]\nsecret = "0123456789abcdef"\ndatasets = "*"')
    guarded = lab.serve(
        config=demo[0] / "fashion.toml", tokens=lab.folder / "tokens.toml", tls_cert=certificate, tls_key=key
    )
    variables = {"SHARDFEED_TLS_CA": str(authority[0])}
    assert "wants a bearer token" in run(*command(guarded, 2), env=variables).stderr
    assert result(succeed(*command(guarded, 2), env={**variables, "SHARDFEED_TOKEN": "0123456789abcdef"}))[0] > 7000
