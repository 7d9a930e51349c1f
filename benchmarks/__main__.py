"""`make bench`: run workloads on Pombo, and on any running peers, and print the medians."""

import json
import os
import resource
import statistics
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import click
import uvloop

from benchmarks import (  # noqa: F401 (workloads)
    at_scale,
    authentication,
    cold,
    groups,
    holds,
    interfaces,
    kinds,
    large_accounts,
    pulling,
    svix_api,
    systems,
    tracing,
)
from benchmarks import names as dns
from benchmarks.receiver import make_certificates, receiving
from benchmarks.workloads import WORKLOADS

_OWN = ("sqlite", "postgres", "baseline")
_PEERS = {"svix": systems.Svix, "outpost": systems.Outpost}
_COUNTS = ("missing", "refused")  # These are added up, where other figures take the median.


def _peer(name):
    """From SVIX_URL, SVIX_TOKEN, SVIX_PIDS (of all its parts) and SVIX_DATABASE."""
    url, token, pids, database = (
        os.environ.get(f"{name.upper()}_{key}") for key in ("URL", "TOKEN", "PIDS", "DATABASE")
    )
    if not (url and token and pids and database):
        raise click.UsageError(f"Set {name.upper()}_URL, _TOKEN, _PIDS and _DATABASE.")
    return _PEERS[name](name, url, token, [int(pid) for pid in pids.split(",")], database)


def _start(name, workload, ca, nameservers, stack):
    if name in systems.POMBOS:
        if workload.only and not name.startswith(workload.only):
            return None
        return stack.enter_context(systems.pombo(name, ca, workload.config, nameservers))
    if not workload.peers:
        return None
    if name == "baseline":
        return None if workload.dns else stack.enter_context(systems.baseline(name, ca))
    peer = _peer(name)
    if workload.dns:
        dns.check_peer(peer)
    return peer


async def _run(workload, names, certificates, rounds, seconds):
    async with AsyncExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        ca, nameservers = certificates / "ca.pem", []
        if workload.dns:
            serving = dns.serving(for_peers=any(name in _PEERS for name in names))
            nameservers = [(await stack.enter_async_context(serving)).address]
        receiver = stack.enter_context(receiving(certificates, scratch))
        running = {}
        for name in names:
            if system := _start(name, workload, ca, nameservers, stack):
                await systems.until_listening(system)
                await system.age_log()
                running[name] = workload(system, receiver, seconds)
                await anext(running[name])
        runs = {name: [] for name in running}
        for _ in range(1 if workload.alone else rounds):
            for name, figures in running.items():
                runs[name].append(await anext(figures))
        return runs


def _summary(runs):
    def figure(key):
        values = [run[key] for run in runs]
        if isinstance(values[0], list):
            return [round(value) for value in values[0]]
        value = sum(values) if key in _COUNTS else statistics.median(values)
        return f"{value:,.0f}" if value >= 100 or key in _COUNTS else f"{value:.3g}"

    return "  ".join(f"{key}={figure(key)}" for key in runs[0])


@click.command(epilog=f"Workloads: {', '.join(WORKLOADS)}. With none, all but `large` and `soak`.")
@click.argument("names", nargs=-1, type=click.Choice(WORKLOADS), metavar="[WORKLOAD]...")
@click.option(
    "--on",
    default=",".join(_OWN),
    show_default=True,
    help=f"Any of {', '.join([*systems.POMBOS, 'baseline', *_PEERS])}.",
)
@click.option("--rounds", default=3, show_default=True)
@click.option("--seconds", default=5, show_default=True, help="Of publishing, in each run.")
@click.option("--certificates", default=".bench", type=Path, help="Where ca.pem is, or is made.")
@click.option("--output", type=click.File("a"), help="Append every run's figures, as JSON Lines.")
@click.option(
    "--groups",
    "group_order",
    type=click.Choice(["default", "machine"]),
    default="default",
    show_default=True,
    help="The order of TLS key exchange groups: OpenSSL's own, or the machine's.",
)
@click.option("--prepare", is_flag=True, help="Only write the files that a peer starts with.")
def main(names, on, rounds, seconds, certificates, output, group_order, prepare):
    """Measure Pombo, beside its peers."""
    make_certificates(certificates)
    dns.write_resolv_conf(certificates)
    default_order = groups.write_default_order(certificates)
    if prepare:
        return
    if group_order == "default":
        os.environ["OPENSSL_CONF"] = default_order  # For the processes started from here.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    lost = 0
    for name in names or [each for each in WORKLOADS if each not in ("large", "soak")]:
        click.echo(f"{name}: {WORKLOADS[name].__doc__}")
        workload, together, results = WORKLOADS[name], on.split(","), {}
        for group in [[each] for each in together] if workload.alone else [together]:
            results |= uvloop.run(_run(workload, group, certificates, rounds, seconds))
        for system, runs in results.items():
            click.echo(f"  {system:19}{_summary(runs)}")
            lost += sum(run.get("missing", 0) for run in runs if system in systems.POMBOS)
            if output:
                print(
                    json.dumps({"workload": name, "on": system, "runs": runs}),
                    file=output,
                    flush=True,
                )
    if lost:
        raise click.ClickException(f"{lost} of Pombo's deliveries did not arrive.")


main()
