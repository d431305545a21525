"""A stand-in for any release of Kafka, in front of the tests' real broker.

It offers the versions of each request that the release offers, and answers in the version that it was asked in, as
Kafka's own message definitions lay that out. The real broker does the work, in a version that it knows.
"""

import socket
import struct
from contextlib import ExitStack, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

from kafka import errors
from kafka.protocol import admin, consumer, metadata, producer
from kafka.protocol.broker_version_data import BROKER_API_VERSIONS

_NAMES = {
    metadata: "ApiVersions Metadata FindCoordinator",
    admin: "CreateTopics DescribeConfigs DescribeCluster",
    consumer: "Fetch ListOffsets OffsetCommit OffsetForLeaderEpoch",
    producer: "Produce InitProducerId AddPartitionsToTxn EndTxn",
}
MESSAGES = {
    getattr(module, f"{name}Request").API_KEY: (getattr(module, f"{name}Request"), getattr(module, f"{name}Response"))
    for module, names in _NAMES.items()
    for name in names.split()
}
"""The request and the response of every call that rulefeed may make, by its key."""

_OLDEST = BROKER_API_VERSIONS[2, 3]


class StandIn(ThreadingTCPServer):
    """`forbidden` has the topic settings that it refuses, as a managed cluster does, and may have `replicas`.

    `fetched` may change the bytes of the batches that a fetch gives.
    """

    daemon_threads = True

    def __init__(self, brokers, release, forbidden=(), fetched=bytes):
        super().__init__(("127.0.0.1", 0), _Connection)
        host, port = brokers.split(",")[0].rsplit(":", 1)
        self.broker, self.address = (host, int(port)), f"127.0.0.1:{self.server_address[1]}"
        self.versions, self.forbidden, self.fetched = BROKER_API_VERSIONS[release], set(forbidden), fetched
        self.asked, self.is_mute, self.topic_ids = set(), False, {}
        Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connection(StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with ExitStack() as stack, suppress(OSError, struct.error):
            self._broker = stack.enter_context(socket.create_connection(self.server.broker))
            self._answers = stack.enter_context(self._broker.makefile("rb"))
            while frame := _frame(self.rfile):
                if not self.server.is_mute:
                    self.wfile.write(self._answer(frame))

    def _answer(self, frame):
        key, version, correlation = struct.unpack_from(">hhi", frame)
        (asking, answering), (least, most) = MESSAGES[key], self.server.versions[key]
        self.server.asked.add((asking.name, version))
        if asking is metadata.ApiVersionsRequest:
            offered = [answering.ApiVersion(key, *span) for key, span in self.server.versions.items()]
            response = answering(error_code=errors.UnsupportedVersionError.errno * (version > most), api_keys=offered)
            version *= version <= most
        else:
            assert least <= version <= most
            request = asking.decode(frame, version=version, header=True)
            response = getattr(self, f"_{asking.name}", self._forward)(request)
        response = answering(version=version, **{name: getattr(response, name) for name in _untagged(answering)})
        response.with_header(correlation)
        return response.encode(header=True, framed=True)

    def _forward(self, request):
        version = min(request.API_VERSION or 0, _OLDEST[request.API_KEY][1])
        request.API_VERSION = version
        request.with_header()
        self._broker.sendall(request.encode(header=True, framed=True))
        return MESSAGES[request.API_KEY][1].decode(_frame(self._answers)[4:], version=version)

    def _MetadataRequest(self, request):
        response = self._forward(request)
        for broker in response.brokers:
            broker.host, broker.port = self.server.server_address
        for topic in response.topics:
            topic.topic_id = self.server.topic_ids.get(topic.name)
        return response

    def _DescribeClusterRequest(self, _):
        known, answering = self._MetadataRequest(metadata.MetadataRequest(topics=[], version=8)), MESSAGES[60][1]
        brokers = [answering.DescribeClusterBroker(each.node_id, each.host, each.port) for each in known.brokers]
        return answering(cluster_id=known.cluster_id, controller_id=known.controller_id, brokers=brokers)

    def _FindCoordinatorRequest(self, request):
        """From version 4, the keys and their answers are lists."""
        [request.key] = request.coordinator_keys or [request.key]
        response = self._forward(request)
        response.host, response.port = self.server.server_address
        found = {name: getattr(response, name) for name in ("node_id", "host", "port", "error_code", "error_message")}
        response.coordinators = [response.Coordinator(key=request.key, **found)]
        return response

    def _CreateTopicsRequest(self, request):
        [topic], answering = request.topics, admin.CreateTopicsResponse
        chosen = {config.name for config in topic.configs} | ({"replicas"} if topic.replication_factor > 0 else set())
        if chosen & self.server.forbidden:
            refusal = answering.CreatableTopicResult(name=topic.name, error_code=errors.PolicyViolationError.errno)
            return answering(topics=[refusal])
        topic.replication_factor = 1
        return self._forward(request)

    def _FetchRequest(self, request):
        response = self._forward(request)
        for topic in response.responses:
            for partition in topic.partitions:
                partition.records = partition.records and self.server.fetched(partition.records)
        return response


def _frame(file):
    (size,) = struct.unpack(">i", file.read(4))
    return file.read(size)


def _untagged(message):
    return [name for name, field in message.fields.items() if field.tag is None]
