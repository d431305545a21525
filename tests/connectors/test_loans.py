"""A thread of Arrow's that lets go of a Python object while Python exits aborts the process."""

import sys
import threading

from rulefeed.connectors.formats.delimited import read_delimited
from rulefeed.connectors.formats.loans import Loans
from rulefeed.connectors.reading import Reading


def test_a_block_ends_only_when_another_thread_has_let_go():
    with Loans() as loans:
        held = [loans.lend(memoryview(b"text"))]
        threading.Timer(0.05, held.clear).start()
    assert not held


def test_arrow_holds_nothing_of_a_csv_once_it_has_been_read():
    data = b"student,course\n" + b'"S1",MATH101\n' * 50
    holders = sys.getrefcount(data)
    for _ in range(300):
        read_delimited(data, Reading())
        assert sys.getrefcount(data) == holders
