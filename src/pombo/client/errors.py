"""The one exception that a failed call raises."""


class PomboError(Exception):
    """`code` is the API's, or `connection_error`, `timeout` or `invalid_response`.

    `status` is None when no answer came. `retry_after_s` is how long the server asked to wait.
    """

    def __init__(
        self, code: str, detail: str, status: int | None = None, retry_after_s: int | None = None
    ) -> None:
        # Task queues pickle errors, and unpickling calls the class with the arguments given here.
        super().__init__(code, detail, status, retry_after_s)
        self.code = code
        self.detail = detail
        self.status = status
        self.retry_after_s = retry_after_s

    def __str__(self) -> str:
        return f"{self.detail} ({self.code})"
