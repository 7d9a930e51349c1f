"""TLS sessions, kept so that the next connection to an origin can skip the certificate chain.

A resumed handshake checks no certificate, so a session is kept only from a full one, and ends
within an hour of that or with the server's certificate. Nothing is ever sent as early data.
"""

import ssl
import time
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass

MAX_AGE_S = 3600
# To keep and offer a session costs CPU, so a server that takes none gets none for this long.
_PAUSE_S = 600


@dataclass(slots=True)
class _Kept:
    session: ssl.SSLSession | None  # None during a pause.
    ends: float
    accepted: bool = False


class Sessions:
    """A key must name the origin and the TLS context. The least recently used are forgotten."""

    def __init__(self, max_sessions: int) -> None:
        self._max_sessions = max_sessions
        self._kept: OrderedDict[Hashable, _Kept] = OrderedDict()

    def get(self, key: Hashable) -> ssl.SSLSession | None:
        kept = self._current(key)
        return kept.session if kept else None

    def note(self, key: Hashable, offered: ssl.SSLSession, accepted: bool) -> None:
        """Records what the server made of a session."""
        kept = self._current(key)
        if kept is None or kept.session is not offered:
            return
        if accepted:
            kept.accepted = True
            self._kept.move_to_end(key)
        elif kept.accepted:
            del self._kept[key]  # The server does resume, and has forgotten this session.
        else:
            kept.session, kept.ends = None, time.monotonic() + _PAUSE_S

    def keep(self, key: Hashable, tls: ssl.SSLObject) -> None:
        """Call it after the first answer, since TLS 1.3 sends its tickets after the handshake."""
        if tls.session_reused or self._current(key):
            return
        session = tls.session
        if session and (session.has_ticket or session.id):
            not_after = ssl.cert_time_to_seconds(str((tls.getpeercert() or {})["notAfter"]))
            offered_s = session.ticket_lifetime_hint or MAX_AGE_S
            life_s = min(MAX_AGE_S, offered_s, not_after - time.time())
        else:
            session, life_s = None, _PAUSE_S
        self._kept[key] = _Kept(session, time.monotonic() + life_s)
        if len(self._kept) > self._max_sessions:
            self._kept.popitem(last=False)

    def _current(self, key: Hashable) -> _Kept | None:
        kept = self._kept.get(key)
        if kept and kept.ends <= time.monotonic():
            del self._kept[key]
            return None
        return kept
