"""A local broker that tests may crash, with listeners for TLS and SASL too."""

import os
import socket
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[1] / "deploy" / "local-kafka"
USER, PASSWORD, SCOPE = "registrar", "correct-horse-7", "kafka"


def free_ports(count):
    """The first of a run of free ports. They are below those that the system hands to clients."""
    for first in range(24_000 + 10 * (os.getpid() % 500), 32_000, count):
        try:
            for port in range(first, first + count):
                socket.create_server(("127.0.0.1", port)).close()
            return first
        except OSError:
            continue
    raise OSError("There are no free ports.")


class LocalBroker:
    def __init__(self, folder):
        self.folder, self.port = folder, free_ports(4)
        self.address, self.sasl, self.tls = (f"127.0.0.1:{self.port + step}" for step in (0, 2, 3))
        self.certificate, keys = folder / "broker.pem", folder / "broker.p12"
        keytool = "java", "sun.security.tools.keytool.Main", "-keystore", keys, "-storepass", PASSWORD
        subject = "-dname", "CN=broker", "-ext", "san=ip:127.0.0.1"
        self._script(*keytool, "-genkeypair", "-keyalg", "RSA", "-storetype", "PKCS12", *subject)
        self._script(*keytool, "-exportcert", "-rfc", "-file", self.certificate)
        security = "org.apache.kafka.common.security"
        plain = f'{security}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        scram = f"{security}.scram.ScramLoginModule required;"
        # Kafka's own validator of unsigned tokens checks their time and their scope.
        tokens = f'unsecuredValidatorRequiredScope="{SCOPE}" unsecuredLoginStringClaim_sub="broker"'
        oauth = f"{security}.oauthbearer.OAuthBearerLoginModule required {tokens};"
        settings = {
            "listeners": f"PLAINTEXT://{self.address},SASL_PLAINTEXT://{self.sasl},SASL_SSL://{self.tls}",
            "listener.name.sasl_ssl.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
            "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config": oauth,
            "listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config": scram,
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": keys,
            "ssl.keystore.password": PASSWORD,
        }
        (folder / "extra.cfg").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

    def start(self):
        self._script("start", self.folder, self.port)

    def crash(self):
        self._script("crash", self.folder)

    def stop(self):
        self._script("stop", self.folder)

    def add_scram_user(self):
        tool = "java", "kafka.admin.ConfigCommand", "--zookeeper", f"127.0.0.1:{self.port + 1}", "--alter"
        user = "--entity-type", "users", "--entity-name", USER
        self._script(*tool, *user, "--add-config", f"SCRAM-SHA-512=[password={PASSWORD}]")

    def _script(self, *arguments):
        done = subprocess.run([SCRIPT, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
