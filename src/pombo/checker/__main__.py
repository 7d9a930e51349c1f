"""The checking process. It answers jobs from its standard input until that is closed.

The validator is native code that nothing can interrupt, so the kernel enforces the limits by
killing the process. The jobs therefore run in a fork, which takes about a millisecond to replace.
"""

import os
import pickle
import resource
import signal
import sys
from functools import lru_cache

import jsonschema_rs  # noqa: F401  # Loaded once here, instead of in each fork.
import msgspec

from pombo.checker.protocol import MAX_CPU_S, MAX_MEMORY_MIB, Job, Reply
from pombo.checker.schemas import Schema
from pombo.domain import envelopes
from pombo.domain.refusal import Refusal

# Explaining a mismatch can be very slow, and the data is refused with or without an explanation.
# So that step is allowed only a little more time than it takes to read the data.
_EXPLAIN_S = 0.02
_EXPLAIN_S_PER_BYTE = 2e-7

_schema = lru_cache(maxsize=256)(Schema)


def main() -> None:
    # A service manager may signal every process at once, while the node still has requests to end.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # Elsewhere, only the limit on time bounds the memory.
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_MIB * 2**20,) * 2)
    while os.fork():
        code = os.waitstatus_to_exitcode(os.wait()[1])
        if code == 0:
            return
        _send(Reply("out_of_time" if code == -signal.SIGPROF else "crashed"))
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        reply = _run(pickle.load(sys.stdin.buffer))
        _allow_cpu(0)  # A job must never get both this reply and one that says it was killed.
        _send(reply)


def _run(job: Job) -> Reply:
    try:
        _allow_cpu(MAX_CPU_S)
        (schema := _schema(job.schema)).compile()
        data = envelopes.parse(job.data)
        if job.step == "explain":
            _allow_cpu(_EXPLAIN_S + _EXPLAIN_S_PER_BYTE * len(job.data))
            raise schema.explain(job.field, data)
        _allow_cpu(MAX_CPU_S)
        return Reply("passed" if job.step == "compile" or schema.fits(data) else "mismatch")
    except Refusal as refusal:
        return Reply("refused", refusal.code, refusal.detail)


def _allow_cpu(seconds: float) -> None:
    """Have SIGPROF end the process after this much CPU time, or never for 0.

    CPU time, unlike the clock, gives the same verdict on a busy machine as on an idle one.
    """
    signal.setitimer(signal.ITIMER_PROF, seconds)


def _send(reply: Reply) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
    sys.stdout.buffer.flush()


main()
