"""Logs the failed attempts and endpoint changes of a transaction. URLs appear only as origins."""

import structlog

from pombo.domain import causes
from pombo.rules.locked_account import Changes

log = structlog.get_logger()


def log_changes(changes: Changes) -> None:
    for each in changes.recorded:
        if not each.attempt.succeeded:
            log.info(
                "attempt failed",
                account=each.account_id,
                origin=each.origin,
                delivery=each.delivery.id,
                attempt=each.attempt.number,
                result=each.attempt.error or each.attempt.status_code,
                cause=causes.read(each.attempt.cause)[0],
                state=each.delivery.state,
                reason=each.delivery.reason,
            )
    for entry in changes.log:
        log.info(
            "endpoint changed", endpoint=entry.endpoint_id, change=entry.kind, detail=entry.detail
        )
