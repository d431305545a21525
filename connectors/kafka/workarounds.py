"""What rulefeed's own clients do about bugs in kafka-python. No other client in the process is affected.

`tests/kafka/test_client.py` shows each bug with a plain client. When such a test fails, its workaround can go.
"""

import struct
from contextlib import suppress
from typing import Any

from crc32c import crc32c
from kafka import KafkaProducer, errors
from kafka.net import KafkaConnectionManager, KafkaNetClient, NetworkSelector
from kafka.protocol.consumer import FetchRequest

# The header of a record batch, as Kafka's protocol guide lays it out. The checksum covers all that follows it.
_HEADER = struct.Struct(">8xi4xbIh34xi")  # length, format, checksum, attributes, number of records
_LENGTH_END, _CHECKSUM_AT, _ATTRIBUTES_AT = 12, 17, 21
_IS_MARKER = 0x20


class Producer(KafkaProducer):
    """A producer that can be closed while a broker is down.

    `close` flushes first. If that times out, it raises before it has stopped the thread that goes on sending.
    """

    def flush(self, timeout: float | None = None) -> None:
        with suppress(*[errors.KafkaTimeoutError] if timeout == 0 else []):
            super().flush(timeout)


def network(**settings: Any) -> KafkaNetClient:
    """The connections of one client, for its `kafka_client` option."""
    selector = NetworkSelector(**settings)
    return KafkaNetClient(selector, _Connections(selector, **settings))


class _Connections(KafkaConnectionManager):
    def send(self, request: Any, *arguments: Any, **keywords: Any) -> Any:
        answer = super().send(request, *arguments, **keywords)  # type: ignore[no-untyped-call]
        return answer.add_callback(_mend_fetch) if isinstance(request, FetchRequest) else answer


def _mend_fetch(response: Any) -> None:
    for topic in response.responses:
        for partition in topic.partitions:
            if partition.records:
                partition.records = _without_empty_markers(partition.records)


def _without_empty_markers(batches: bytes) -> bytes:
    """Turn each transaction marker that compaction has emptied into an ordinary empty batch.

    A `read_committed` consumer raises on such a marker, and can never read past it.
    """
    mended, start = None, 0
    while start + _HEADER.size <= len(batches):
        length, version, _, attributes, records = _HEADER.unpack_from(batches, start)
        end = start + _LENGTH_END + max(length, 0)
        if version == 2 and attributes & _IS_MARKER and not records:
            mended = mended or bytearray(batches)
            struct.pack_into(">h", mended, start + _ATTRIBUTES_AT, attributes & ~_IS_MARKER)
            struct.pack_into(">I", mended, start + _CHECKSUM_AT, crc32c(mended[start + _ATTRIBUTES_AT : end]))
        start = end
    return bytes(mended) if mended else batches
