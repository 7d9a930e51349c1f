"""Reads a broker's reply from the bytes it is fed, within bounds. No I/O.

pamqp encodes and decodes the frames. The clients that are built on it trust their broker, and
would buffer a frame of any size. Here the broker is a customer's.
"""

from pamqp import commands, constants, frame
from pamqp.base import Frame

MAX_FRAME_BYTES = 128 * 1024
# Every broker must take frames of this size, so a message can be cut up before it is connected.
BODY_PIECE_BYTES = constants.FRAME_MIN_SIZE - constants.FRAME_HEADER_SIZE - 1

_SPARE_BYTES = 32 * 1024
_SPARE_FRAMES = 16
_CARRY_NO_METHOD = (constants.FRAME_HEADER, constants.FRAME_BODY, constants.FRAME_HEARTBEAT)


class Reply:
    """Ends at the first method other than a Return. `method` stays None if it was not AMQP.

    `sent_bytes` is the size of the message that this answers, which may come back whole.
    """

    def __init__(self, sent_bytes: int = 0) -> None:
        self.method: Frame | None = None
        self.returned = False  # The broker had no queue for the message.
        self.done = self.keep_alive = False
        self.wire_bytes = 0
        self._max_bytes = sent_bytes + _SPARE_BYTES
        self._frames_left = sent_bytes // BODY_PIECE_BYTES + _SPARE_FRAMES
        self._unread = bytearray()

    @property
    def successful(self) -> bool:
        return isinstance(self.method, commands.Basic.Ack) and not self.returned

    def feed(self, data: bytes) -> None:
        self.wire_bytes += len(data)
        self._unread += data
        while not self.done and len(self._unread) >= constants.FRAME_HEADER_SIZE:
            kind, _, size = frame.frame_parts(bytes(self._unread[: constants.FRAME_HEADER_SIZE]))
            end = constants.FRAME_HEADER_SIZE + (size or 0) + 1
            self.done = end > self._max_bytes or not self._frames_left
            if self.done or len(self._unread) < end:
                break
            if kind not in _CARRY_NO_METHOD:
                self._read_method(bytes(self._unread[:end]))
            del self._unread[:end]
            self._max_bytes -= end
            self._frames_left -= 1
        if self._unread and self.done:  # Nobody asked for these bytes.
            self.keep_alive = False
            self._unread.clear()

    def feed_eof(self) -> None:
        """A reply never ends by the end of the connection."""

    def _read_method(self, data: bytes) -> None:
        try:
            # No real reply is longer, and the time to decode a table grows with its size squared.
            method = frame.unmarshal(data[: constants.FRAME_MIN_SIZE])[2]
        except Exception:  # What pamqp raises depends on where the bytes go wrong.
            method = None
        if isinstance(method, commands.Basic.Return):
            self.returned = True  # The message follows, and then a confirmation all the same.
            return
        self.method, self.done = method if isinstance(method, Frame) else None, True
        self.keep_alive = isinstance(method, commands.Basic.Ack | commands.Basic.Nack)
