"""`spindrift run` on hosts as clusters set them up, and on hosts where something is wrong."""
import shlex
from collections.abc import Iterator
from pathlib import Path

import pytest

from support.command import PROVIDER, SPINDRIFT, Ended, Word, require, run, write_script
from support.lab import Lab, can_make_namespaces, new_lab
from support.mpi import EVERY_MPI, HALO_EXCHANGE, MPICH, OPEN_MPI_4, build, on_lab


@pytest.fixture
def pair() -> Iterator[Lab]:
    with new_lab("--hosts", "2") as fresh:
        yield fresh


def job(*before_each_rank: str) -> list[str]:
    return [*OPEN_MPI_4.launcher(["h1", "h2"]), *before_each_rank, str(build(OPEN_MPI_4, HALO_EXCHANGE)), "0.1"]


def configure(lab: Lab, host: str, script: str) -> str:
    return run([*lab.on(host), "sh", "-ec", script]).ok().out


def address_of(lab: Lab, host: str) -> str:
    return configure(lab, host, "ip -4 -br addr show eth0").split()[2].split("/")[0]


def supervised(lab: Lab, words: list[str], home: Path, **env: str) -> Ended:
    return run([*lab.on("h1"), SPINDRIFT, "run", "--", *words], {"HOME": home, **env})


def test_an_address_on_lo(pair: Lab, tmp_path: Path) -> None:
    for host in ("h1", "h2"):
        address, gateway = address_of(pair, host), configure(pair, host, "ip -4 route show default").split()[2]
        configure(pair, host, f"ip addr flush dev eth0 scope global; ip addr add {address}/32 dev lo; "
                              f"ip route add default via {gateway} dev eth0 onlink src {address}")
    # Open MPI 4's own daemons cannot talk on such hosts.
    ended, counters = on_lab(pair, [*MPICH.launcher(["h1", "h2"]), build(MPICH, HALO_EXCHANGE), "0.1"], tmp_path)
    assert "verified" in ended.ok().out and counters.total("bytes_sent") > 10_000


def test_pods_on_an_overlay(pair: Lab, tmp_path: Path) -> None:
    """Each pod has one address with no subnet, and a default route whose MTU is the tunnel's."""
    for number, host, other in ((1, "h1", "h2"), (2, "h2", "h1")):
        configure(pair, host, f"ip link add pod type vxlan id 7 dstport 4789 remote {address_of(pair, other)} dev eth0;"
                              f"ip link set pod mtu 1450 up; ip addr add 172.29.0.{number}/32 dev pod;"
                              f"ip route add 172.29.0.0/24 dev pod")
    ended, counters = on_lab(pair, job(), tmp_path, {"FI_SPINDRIFT_IFACE": "pod"})
    assert "verified" in ended.ok().out and counters.total("bytes_sent") > 10_000 and "MTU" not in ended.err


@pytest.mark.parametrize("flags", [[], ["--stats"]], ids=["plain", "stats"])
def test_a_home_that_ranks_cannot_write(flags: list[str], pair: Lab, tmp_path: Path) -> None:
    read_only = ["unshare", "--mount", "sh", "-c", f'mount --bind -o ro {tmp_path} {tmp_path} && exec "$@"', "sh"]
    ended = run([*pair.on("h1"), SPINDRIFT, "run", *flags, "--", *job(*read_only)], {"HOME": tmp_path})
    assert "verified" in ended.ok().out


def test_ranks_write_no_files_of_their_own_unless_asked(pair: Lab, tmp_path: Path) -> None:
    script = write_script(tmp_path / "job", f'{shlex.join(job())} >&2 && ls "$SPINDRIFT_RUN"')
    assert supervised(pair, [str(script)], tmp_path).ok().out == "enabled\n"


def test_a_host_without_a_usable_interface_is_named(pair: Lab, tmp_path: Path) -> None:
    configure(pair, "h1", "ip link add fast type veth peer slow; ip addr add 172.29.0.1/24 dev fast;"
                          "ip link set fast up; ip link set slow up")
    ended = supervised(pair, job(), tmp_path, FI_SPINDRIFT_IFACE="fast")
    assert ended.status != 0 and "FI_SPINDRIFT_IFACE" in ended.err and "(on h2)" in ended.err


def test_a_host_without_the_provider_is_named(pair: Lab, tmp_path: Path) -> None:
    agent = configure(pair, "h1", "command -v ssh").strip()
    hide = f'[ "$2" != h2 ] || mount -t tmpfs none {PROVIDER.parents[1]}'
    shell = write_script(tmp_path / "shell", f"""while [ "${{1#-}}" != "$1" ]; do shift; done; host=$1; shift
        exec unshare --mount sh -c '{hide} && exec "$@"' sh {agent} "$host" "$@" """)
    ended = supervised(pair, job("--mca", "plm_rsh_agent", str(shell)), tmp_path)
    assert ended.status == 125 and "is missing on h2: install Spindrift" in ended.err


def test_a_script_inside_slurm_has_that_host_named_too(tmp_path: Path) -> None:
    write_script(tmp_path / "srun", f"""host=${{1#--nodelist=}}; while [ "${{1#-}}" != "$1" ]; do shift; done
        [ "$host" = n2 ] || exec "$@"
        exec unshare --mount sh -c 'mount -t tmpfs none {PROVIDER.parents[1]} && exec "$@"' sh "$@" """)
    require(can_make_namespaces(), "needs root, with the right to make namespaces")
    job: list[Word] = [SPINDRIFT, "run", "--", write_script(tmp_path / "job", "exit 3")]
    variables = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:/usr/bin:/bin"}
    ended = run(job, variables | {"SLURM_JOB_NODELIST": "n[1-3]"})
    assert ended.status == 125 and "is missing on n2: install Spindrift" in ended.err
    assert run(job, variables | {"SLURM_JOB_NODELIST": "n1,n3"}).status == 3


def test_open_mpi_4_1_1_gets_one_domain_to_deal_out(pair: Lab, tmp_path: Path) -> None:
    """It asks for version 1.5 of the API, and would give some ranks a domain that does not reach the others'."""
    source = tmp_path / "domains.c"
    source.write_text("""#include <rdma/fabric.h>
        #include <stdio.h>
        #include <stdlib.h>
        int main(int count, char** words) {
          struct fi_info* info = NULL;
          fi_getinfo(FI_VERSION(1, atoi(words[count - 1])), NULL, NULL, 0, NULL, &info);
          for (; info != NULL; info = info->next) puts(info->domain_attr->name);
        }""")
    run(["cc", "-o", tmp_path / "domains", source, "-lfabric"]).ok()
    configure(pair, "h1", "ip link add side type veth peer end; ip addr add 172.29.0.1/24 dev side;"
                          "ip link set side up; ip link set end up")

    def domains(minor_version: str) -> list[str]:
        return run([*pair.on("h1"), SPINDRIFT, "run", "--no-checks", "--", tmp_path / "domains", minor_version],
                   {"HOME": tmp_path}).ok().out.split()

    every_domain = domains("9")
    assert "side" in every_domain and "eth0" in every_domain[0] and set(domains("5")) == {every_domain[0]}


def test_a_firewall_is_named_with_the_way_to_find_it(pair: Lab, tmp_path: Path) -> None:
    configure(pair, "h2", "nft add table inet wall;"
                          "nft add chain inet wall in '{ type filter hook input priority 0; }';"
                          "nft add rule inet wall in meta l4proto udp drop")
    ended = supervised(pair, job(), tmp_path, FI_SPINDRIFT_PEER_TIMEOUT="7s")
    assert ended.status != 0 and "spindrift doctor" in ended.err
    assert any(f"no answer yet from {address_of(pair, host)}" in ended.err for host in ("h1", "h2"))


def test_no_mpi_sleeps_for_a_second_at_its_end(pair: Lab, tmp_path: Path) -> None:
    source = tmp_path / "no_sleep.c"
    source.write_text("#include <stdlib.h>\nunsigned sleep(unsigned seconds) { exit(70 + seconds); }\n")
    run(["cc", "-shared", "-fPIC", "-o", tmp_path / "no_sleep.so", source]).ok()
    for mpi in EVERY_MPI:
        ranks = ["env", f"LD_PRELOAD={tmp_path}/no_sleep.so", str(build(mpi, HALO_EXCHANGE)), "0.1"]
        ended, counters = on_lab(pair, [*mpi.launcher(["h1", "h2"]), *ranks], tmp_path)
        assert "verified" in ended.ok().out and counters.total("bytes_sent") > 10_000
        # Nothing complains of our components. Open MPI's launcher warns when it loses a race with its own child.
        assert [line for line in ended.err.splitlines() if "Warning: setpgid" not in line] == []
