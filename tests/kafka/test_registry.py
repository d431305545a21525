"""Avro and JSON Schema messages, and a registry that is missing, wrong or down."""

import json
from decimal import Decimal
from pathlib import Path

import pytest
from brokers import free_ports
from stand_in_web import SchemaRegistry

ATTEMPT = ("student", "course", "term")


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": name, "type": kind} for name, kind in fields.items()]}


KEY = record("sis.Key", **dict.fromkeys(ATTEMPT, "string"))
ROW = record("sis.Row", **dict.fromkeys(ATTEMPT, "string"), grade=["null", "string"])


@pytest.fixture
def registry():
    with SchemaRegistry() as running:
        yield running


def test_avro_json_schema_and_plain_json_on_one_topic(site, rows, registry):
    avro, as_json = registry.register(ROW), registry.register({"type": "object"}, schemaType="JSON")
    site.send([(avro, as_json, dict)[at % 3](row) for at, row in enumerate(rows[:600])])
    site.run(f"--schema-registry {registry.url}/")
    site.check(rows[:600])
    assert sorted(registry.asked) == ["/schemas/ids/1", "/schemas/ids/2"] and site.letters() == []


def test_references_decimals_keys_and_tombstones(site, registry):
    variable = record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 8, "scale": 0}
    registry.register(record("sis.Numbers", student=decimal, course=variable, grade="string"), "sis/numbers")
    reference = {"name": "sis.Numbers", "subject": "sis/numbers", "version": 1}
    envelope = record("sis.Change", op="string", before=["null", "sis.Numbers"], after=["null", "sis.Numbers"])
    change, key, row = registry.register(envelope, references=[reference]), *map(registry.register, (KEY, ROW))
    numbers = {"student": Decimal(1001), "course": {"scale": 0, "value": (4073).to_bytes(2)}, "grade": "A"}
    gone = {"student": "S1", "course": "MATH101", "term": "Fall 2024", "grade": "F"}
    site.send([change({"op": "c", "after": numbers}), (key(gone), row(gone))], partition=0)
    site.run(f"--schema-registry {registry.url}")
    assert site.attempts() == [("1001", "4073", "A"), ("S1", "MATH101", "F")]
    site.send([(key(gone), None)], partition=0)
    site.run(f"--schema-registry {registry.url}")
    assert site.attempts() == [("1001", "4073", "A")]


def test_bad_messages_are_dead_letters_and_a_decoded_one_can_be_retried(site, rows, registry):
    avro, protobuf = registry.register(ROW), registry.register("message Row {}", schemaType="PROTOBUF")
    nested = registry.register(record("Nested", next=["null", "Nested"]))({"next": None})[:5] + b"\2" * 500_000
    endless = registry.register({"type": "array", "items": "null"})([])[:5] + b"\xfe" + b"\xff" * 7 + b"\x7f"
    merit = rows[1] | {"grade": "Merit"}
    poison = [avro(rows[2])[:-3], avro(rows[2]) + b"more", b"\0\0\0\0\x63{}", protobuf({}), nested, endless]
    site.send([avro(rows[0]), avro(merit), *poison])
    site.run(f"--schema-registry {registry.url}")
    first, *others = site.letters()
    assert json.loads(first["value"]) == merit
    causes = ["does not fit"] * 2 + ["does not have"] + ["cannot be used"] * 3
    assert all(cause in letter["reason"] for cause, letter in zip(causes, others, strict=True))
    site.run("--grade-map Merit=B --retry-dead-letters")
    assert len(site.attempts()) == 2


def test_a_topic_is_not_used_up_by_a_missing_or_wrong_registry(site, rows, registry):
    site.send(map(registry.register(ROW), rows[:300]))
    assert "Name the registry with --schema-registry" in site.refusal()
    with SchemaRegistry() as other:
        assert "does not have the message's schema" in site.refusal(f"--schema-registry {other.url}")
    site.run(f"--schema-registry {registry.url}")
    site.check(rows[:300])
    assert site.letters() == []


def test_the_service_waits_for_a_registry_that_is_down(site, rows, registry):
    port, registry.outage = free_ports(1), 503
    site.send(map(registry.register(ROW), rows[:300]))
    with site.serving(registry=registry.url, metrics_port=port) as service:
        site.until(lambda: len(registry.asked) > 1)
        assert site.get(port, "/healthz") == (503, "waiting for the schema registry\n")
    service.result()  # Stopping it meanwhile loses nothing.
    with site.serving(registry=registry.url, metrics_port=port) as service:
        asked = len(registry.asked)
        site.until(lambda: len(registry.asked) > asked)
        registry.outage = None
        site.wait_for(300)
        site.until(lambda: site.get(port, "/healthz")[0] == 200)
    service.result()
    site.check(rows[:300])
    assert site.letters() == []


def test_a_login_and_a_run_that_is_to_end(site, rows):
    def gives_up(options):
        ran = site.shell(site.line(f"{options} --broker-timeout 1"))
        assert ran.code == 2 and "horse" not in ran.err
        return ran.err.splitlines()[-1]

    with SchemaRegistry("me:correct horse") as registry:
        site.send(map(registry.register(ROW), rows[:300]))
        options = f"--schema-registry {registry.url} --schema-registry-username me --config login.toml"
        Path("login.toml").write_text('schema_registry_password = "wrong horse"')
        assert "(HTTP 401). Check --schema-registry-username" in gives_up(options)
        Path("login.toml").write_text('schema_registry_password = "correct horse"')
        assert "(HTTP 404)" in gives_up(options.replace(registry.url, f"{registry.url}/elsewhere"))
        site.run(options)
    site.check(rows[:300])
    assert site.letters() == []
