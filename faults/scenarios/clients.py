"""Clients that stall, say nothing or send too much, beside the ordinary load."""

import asyncio
from pathlib import Path

from faults.scenarios.processes import forbid_duplicates
from pombo.models import MAX_BATCH_BYTES
from pombo.server.process import raise_open_file_limit
from tests.support.service import API_KEY

_MIB = 1024 * 1024
_OPEN_FILES = 1024
_SILENT_CONNECTIONS = 1100
_STALLED_UPLOADS = 8
_MAX_GROWTH_MIB = 80
_WAIT_S = 120
_NO_ANSWER = 0


def _batch_head(size):
    return (
        "POST /v1/events/batch HTTP/1.1\r\nhost: pombo\r\nconnection: close\r\n"
        f"authorization: Bearer {API_KEY}\r\ncontent-length: {size}\r\n\r\n"
    ).encode()


def _oversized_requests():
    """Each one's name, its bytes and the status that it must get."""
    line = b"x-filler: %b\r\n" % (b"x" * 1012)
    zeros = b'{"events":[%b0]}' % (b"0," * 5_000_000)
    return [
        ("27 MiB of headers", b"GET / HTTP/1.1\r\n%b\r\n" % (line * 27 * 1024), 431),
        ("a URL of 30 MiB", b"GET /%b HTTP/1.1\r\n\r\n" % (b"x" * 30 * _MIB), 414),
        ("a batch of zeros", _batch_head(len(zeros)) + zeros, 413),
    ]


async def _expect(trial, node, name, request, status):
    """Send the bytes and no more. The node must answer with the status, and close."""
    reader, writer = await asyncio.open_connection("127.0.0.1", node.port)
    try:
        writer.write(request)
        answer = await asyncio.wait_for(reader.read(), _WAIT_S)
        found = int(answer.split()[1]) if answer else _NO_ANSWER
    except (TimeoutError, ConnectionError) as error:
        found = type(error).__name__
    finally:
        writer.transport.abort()
    trial.ledger.wrongs[f"{name} got {found}, not {status}"] += found != status


async def _most_open_files(node, until):
    most = 0
    while not until.done():
        most = max(most, len(list(Path(f"/proc/{node.pid}/fd").iterdir())))
        await asyncio.sleep(0.1)
    return most


async def bad_clients(trial):
    raise_open_file_limit()  # This process holds the other end of every connection.
    node = trial.add_node(open_files=f"-n {_OPEN_FILES}")
    stalled = "a stalled upload", _batch_head(MAX_BATCH_BYTES) + b"{", 408
    silent = "a silent connection", b"", _NO_ANSWER
    idlers = [stalled] * _STALLED_UPLOADS + [silent] * _SILENT_CONNECTIONS
    most_files = 0
    async with trial.under_load():
        resting_mib = node.peak_rss_mib
        for _ in range(1 if trial.short else 3):
            for request in _oversized_requests():
                await _expect(trial, node, *request)
            ended = asyncio.gather(*(_expect(trial, node, *idler) for idler in idlers))
            watching = asyncio.create_task(_most_open_files(node, until=ended))
            async with trial.recovery():
                pass
            await ended
            most_files = max(most_files, await watching)
        peak_mib = node.peak_rss_mib
        [[failed]] = await trial.records.fetch(
            "SELECT count(*) FROM attempts WHERE error = 'connection_error'"
        )
    forbid_duplicates(trial)
    wrongs = trial.report.wrongs
    wrongs["answers of 503"] += trial.ledger.refusals
    wrongs["attempts that could not connect"] += failed
    wrongs["over half of the open files in use"] += most_files > _OPEN_FILES // 2
    wrongs[f"memory grew by over {_MAX_GROWTH_MIB} MiB"] += peak_mib - resting_mib > _MAX_GROWTH_MIB
    trial.report.notes += [
        f"at most {most_files} of {_OPEN_FILES:,} files open",
        f"peak RSS {peak_mib} MiB, from {resting_mib}",
    ]
