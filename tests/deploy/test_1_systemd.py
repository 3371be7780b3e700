"""The package's life under systemd."""

import json
import re

from harness import ROOT

CONFIG = "/etc/shardfeed/shardfeed.toml"
INSTALL = "apt-get install -y --no-install-recommends"


def state(guest, name="ActiveState"):
    return guest.do(f"systemctl show --value --property {name} shardfeed").strip()


def ids_in(lines):
    return [sample for line in lines for sample in json.loads(line)["ids"]]


def test_unconfigured_it_gives_up(guest):
    guest.do(f"{INSTALL} /root/shardfeed.deb")
    assert "--watch" in guest.do("man shardfeed")
    assert guest.run("systemctl start shardfeed").returncode != 0
    assert (state(guest), state(guest, "NRestarts")) == ("failed", "0")
    assert "/srv/shardfeed" in guest.do("journalctl --unit shardfeed --priority err")
    guest.do("systemctl reset-failed shardfeed")


def test_the_manuals_commands_start_it(guest):
    guest.do("cp -r /srv/lines /srv/shardfeed")
    section = (ROOT / "docs/operations.md").read_text().split("## systemd")[1].split("\n## ")[0]
    first, second = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    for commands in (first[first.index("sudo -u") :], second):
        assert "1,000 samples" in guest.do(commands)
    assert "shared memory" in guest.do("sudo -u nobody shardfeed pull default && shardfeed status")
    assert "jobs" in guest.do("grpcurl -plaintext 127.0.0.1:50551 shardfeed.v1.Admin/GetStatus")


def test_a_reload_takes_a_teams_file_and_fails_if_it_is_refused(guest):
    team = "/etc/shardfeed/conf.d/team.toml"
    guest.write(team, '[dataset.team]\nfiles = ["/srv/lines"]')
    assert "1,000 samples" in guest.do("systemctl reload shardfeed && shardfeed pull team")
    guest.write(team, "[dataset.team]\nfile = 1")
    assert guest.run("systemctl reload shardfeed").returncode != 0
    assert "team.toml:2" in guest.do("journalctl --unit shardfeed --priority err")
    guest.do("cp -r /srv/lines /tmp/")
    guest.write(team, '[dataset.hidden]\nfiles = ["/tmp/lines"]')
    assert "systemd hides the host's /tmp" in guest.run("shardfeed reload").stderr
    guest.do(f"rm {team} && systemctl reload shardfeed")
    assert state(guest) == "active"


def test_a_client_rides_out_a_kill_and_an_upgrade(guest):
    pull = "shardfeed pull default --json --batch-size 1000 --epochs 3000 --retry-timeout 600"
    client = guest.start(pull)
    upgrade = f"""
        dpkg-deb --raw-extract /root/shardfeed.deb /root/next
        sed -i '/^Version/s/$/+1/' /root/next/DEBIAN/control
        dpkg-deb -Znone --build /root/next /root/next.deb
        {INSTALL} /root/next.deb"""
    lines = []
    for disturbance in ("systemctl kill --signal KILL shardfeed", upgrade):
        lines += [client.stdout.readline() for _ in range(100)]
        guest.wait_for("shardfeed status --json | grep STATE_RUNNING")
        before = state(guest, "MainPID")
        guest.do(disturbance)
        guest.wait_for(
            f"systemctl is-active shardfeed && [ $(systemctl show --value -p MainPID shardfeed) != {before} ]"
        )
        lines += [client.stdout.readline() for _ in range(1000)]  # More than the client and the pipes hold.
    lines += client.stdout.readlines()
    assert client.wait() == 0
    assert ids_in(lines) == ids_in(guest.do(pull).splitlines())


def test_once_it_has_served_it_outlasts_an_outage_of_its_data(guest):
    guest.run("mv /srv/shardfeed /srv/away; systemctl restart shardfeed")
    guest.do("mv /srv/away /srv/shardfeed")
    guest.wait_for("shardfeed pull default")


def test_a_cache_folder_that_the_unit_may_not_write_is_named(guest):
    guest.do(f"""
        install -d -o shardfeed /srv/cache
        sed -i 's|/var/cache/shardfeed|/srv/cache|' {CONFIG}
        systemctl restart shardfeed
        sed -i 's|/srv/cache|/var/cache/shardfeed|' {CONFIG}""")
    guest.wait_for("journalctl --unit shardfeed --priority warning | grep ReadWritePaths")


def test_it_comes_back_after_a_removal_and_leaves_nothing_after_a_purge(guest):
    guest.do("dpkg --remove shardfeed")
    assert state(guest) == "inactive"
    guest.do(f"{INSTALL} /root/shardfeed.deb && systemctl is-enabled shardfeed")
    guest.wait_for("shardfeed pull default")
    guest.do("dpkg --purge shardfeed")
    assert guest.do("find /etc /var/cache /run -path /var/cache/man -prune -o -name 'shardfeed*' -print") == ""
