"""Why a node cannot serve an account."""

from typing import Literal

from pombo.domain.refusal import Refusal

Cause = Literal["ledger", "endpoint", "body", "policy", "scheme", "fault"]

_RETRY_AFTER_S = 5
_REPAIR = "The operator can mend it with `pombo db repair`."
_FIXES: dict[Cause, str] = {
    "ledger": _REPAIR,
    "body": _REPAIR,
    "endpoint": "The operator can restore its row, or run `pombo db repair --remove-unreadable`.",
    "policy": "The operator can define the policy here, or move the account to another.",
    "scheme": "The operator can define the scheme here, and restart the node.",
    "fault": "Pombo's log has the details.",
}


class Unservable(Refusal):
    """The account is set aside. Its rows are left unchanged until the cause is fixed."""

    def __init__(self, account_id: str, cause: Cause, why: str) -> None:
        detail = f"This account is set aside, because {why}. {_FIXES[cause]}"
        super().__init__("account_set_aside", detail, _RETRY_AFTER_S)
        self.account_id = account_id
        self.cause: Cause = cause
        self.why = why
