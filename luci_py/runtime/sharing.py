"""Turns the sharing of one interpreter between threads into an error, never a wrong number."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

from luci_py.errors import InvokeError

_NOBODY = 0
_T = TypeVar("_T")


def _shared(what: str) -> InvokeError:
    return InvokeError(f"{what}; give each thread its own interpreter (copy.copy makes one)")


class Turn:
    """Lets one call in at a time. A second gets an error, not a wait.

    It also notices when one thread's set, invoke and get are interleaved with another's, though
    passing an interpreter from thread to thread is fine. The `before_` methods run inside the
    turn, and are needed only by a thread that is not `user`.
    """

    __slots__ = ("_lost_inputs", "_lost_outputs", "has_invoked", "unread", "user", "vacancy")

    def __init__(self) -> None:
        self.vacancy = None
        """It exists only while no call is in. Of those who delete it at once, one succeeds."""
        self.user = _NOBODY
        self.has_invoked = True
        self.unread: frozenset[int] = frozenset()
        """The outputs of the last invoke that `user` has yet to read."""
        self._lost_inputs: set[int] = set()
        self._lost_outputs: set[int] = set()

    def take(self, call: Callable[[], _T]) -> _T:
        """Do one call in the turn.

        Ctrl-C acts only at calls and loops, so it cannot come between the `del` and the `try`, or
        into the `finally`. `with` on a lock has such a gap in Python 3.14 (CPython issue 148874).
        """
        try:
            del self.vacancy
        except AttributeError:
            raise self.refusal() from None
        try:
            return call()
        finally:
            self.vacancy = None

    @staticmethod
    def refusal() -> InvokeError:
        """The error for whoever comes second."""
        return _shared("this interpreter is busy in another thread or in its own callback")

    def before_set(self, thread: int, inputs: int) -> None:
        """It sets one of so many inputs."""
        if not self.has_invoked:
            self._lost_inputs.add(self.user)
        elif self.unread:
            self._lost_outputs.add(self.user)
        self._lost_outputs.discard(thread)
        if inputs == 1:
            self._lost_inputs.discard(thread)
        # A thread that may still lack an input stays a stranger, so that its invoke is checked.
        self.user = _NOBODY if thread in self._lost_inputs else thread

    def before_invoke(self, thread: int) -> None:
        """It invokes."""
        if thread in self._lost_inputs:
            self._lost_inputs.discard(thread)
            raise _shared("another thread overwrote the inputs that this one had set")
        if self.has_invoked and self.unread:
            self._lost_outputs.add(self.user)
        self._lost_outputs.discard(thread)
        self.user = thread

    def before_get(self, thread: int) -> None:
        """It reads an output."""
        if thread in self._lost_outputs:
            raise _shared("another thread has used the interpreter since this one's invoke")

    def before_run(self) -> None:
        """This thread sets all inputs and invokes, in one turn."""
        thread = threading.get_ident()
        if thread != self.user:
            self.before_set(thread, inputs=1)
        self.has_invoked, self.unread = True, frozenset()
