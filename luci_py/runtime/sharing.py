"""Turns the sharing of one interpreter between threads into an error, never a wrong number."""

from __future__ import annotations

import threading

from luci_py.errors import InvokeError


def shared_error(what: str) -> InvokeError:
    """The error for a thread that has run into another."""
    return InvokeError(f"{what}; give each thread its own interpreter (copy.copy makes one)")


class Turn:
    """A context that one call can be inside at a time. A second gets an error, not a wait."""

    def __init__(self) -> None:
        self.lock = threading.Lock()

    def __enter__(self) -> None:
        if not self.lock.acquire(False):
            raise self.refusal()

    def __exit__(self, *_: object) -> None:
        self.lock.release()

    @staticmethod
    def refusal() -> InvokeError:
        """The error for whoever comes second."""
        return shared_error("this interpreter is busy in another thread or in its own callback")


class Handovers:
    """Notices when one thread's set, invoke and get are interleaved with another's.

    Passing an interpreter from thread to thread is fine. Nothing here runs while a single thread
    uses it, and all of it runs inside the `Turn`.
    """

    def __init__(self) -> None:
        self.user = 0
        self.has_invoked = True
        self._lost_inputs: set[int] = set()
        self._lost_outputs: set[int] = set()

    def before_set(self, thread: int) -> None:
        """Another thread than `user` sets an input."""
        (self._lost_outputs if self.has_invoked else self._lost_inputs).add(self.user)
        self._lost_outputs.discard(thread)
        # A thread that lost an input stays a stranger, so that its invoke is checked.
        self.user = 0 if thread in self._lost_inputs else thread

    def before_invoke(self, thread: int) -> None:
        """Another thread than `user` invokes."""
        if thread in self._lost_inputs:
            self._lost_inputs.discard(thread)
            raise shared_error("another thread overwrote the inputs that this one had set")
        if self.has_invoked:
            self._lost_outputs.add(self.user)
        self._lost_outputs.discard(thread)
        self.user = thread

    def before_get(self, thread: int) -> None:
        """Another thread than `user` reads an output."""
        if thread in self._lost_outputs:
            raise shared_error("another thread has used the interpreter since this one's invoke")
