"""A crash of the service at a chosen call: an exception that nothing handles.

On its way out the service closes its files and sockets, as the system would, and neither commits nor aborts anything.
"""

from contextlib import contextmanager
from itertools import count

import pytest
from kafka import KafkaProducer


class Crash(BaseException):
    pass


@contextmanager
def crashing(owner, name, call, after):
    original, calls = getattr(owner, name), count(1)

    def method(self, *arguments, **keywords):
        is_due = next(calls) == call
        if not is_due or after:
            result = original(self, *arguments, **keywords)
        if is_due:
            if owner is KafkaProducer:
                self.flush()
            raise Crash
        return result

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Crash):
        patch.setattr(owner, name, method)
        yield
