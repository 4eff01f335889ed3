"""Tests for identity-based authentication to storage and SQL, with a fake credential."""

import base64
import ipaddress
import json
import struct
import sys
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest
from azure.core.credentials import AccessToken
from azure.core.exceptions import ClientAuthenticationError
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from sqlalchemy.exc import ProgrammingError

from pipeline.hosts import azurite
from pipeline.runtime.services import open_azure_storage, open_database
from shared.errors import MisconfiguredError, UnavailableError
from shared.settings import StorageSettings, load_settings
from shared.sql_connection import Database
from shared.storage.names import INGESTION_QUEUE
from tests.deployment.tools import format_database_url
from tests.servers import (
    LOOPBACK,
    ServerProcess,
    find_free_port,
    require_executable,
    skip_missing_dependency,
)


class FakeCredential:
    """Replaces `get_credential`. Azurite validates a token's claims but not its signature."""

    def __init__(self):
        self.client_ids, self.scopes, self.seconds, self.is_signed_in = set(), set(), 3600, True

    def __call__(self, client_id):
        self.client_ids.add(client_id)
        return self

    def get_token(self, scope, **_):
        if not self.is_signed_in:
            raise ClientAuthenticationError("Nobody is signed in.")
        self.scopes.add(scope)
        start, end = int(time.time()) - 600, int(time.time()) + self.seconds
        claims = {"aud": scope.removesuffix("/.default"), "iss": "https://sts.windows.net/tenant/"}
        parts = ({"alg": "none"}, {**claims, "iat": start, "nbf": start, "exp": end})
        encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()) for part in parts]
        self.token = "".join(f"{part.decode().rstrip('=')}." for part in encoded)
        return AccessToken(self.token, end)


@pytest.fixture
def identity(monkeypatch):
    monkeypatch.setattr("shared.credentials.get_credential", fake := FakeCredential())
    return fake


def write_certificate(directory):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    day, now, pem = timedelta(days=1), datetime.now(UTC), serialization.Encoding.PEM
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(LOOPBACK))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    (directory / "certificate.pem").write_bytes(certificate.public_bytes(pem))
    key_format = (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (directory / "key.pem").write_bytes(key.private_bytes(pem, *key_format))


@pytest.fixture(scope="module")
def storage_settings(tmp_path_factory):
    """Settings for an Azurite that uses HTTPS and requires a bearer token."""
    server = ServerProcess(directory := tmp_path_factory.mktemp("oauth"))
    write_certificate(directory)
    command = [
        require_executable("node", "nodejs"),
        azurite.install_azurite(),
        "--inMemoryPersistence",
        "--silent",
    ]
    command += ["--disableTelemetry", "--oauth", "basic"]
    command += ["--cert", directory / "certificate.pem", "--key", directory / "key.pem"]
    settings = {"AzureWebJobsStorage__clientId": "for-storage"}
    for name in ("blob", "queue", "table"):
        port = find_free_port()
        command += [f"--{name}Host", LOOPBACK, f"--{name}Port", str(port)]
        address = f"https://{LOOPBACK}:{port}/devstoreaccount1/"
        settings[f"AzureWebJobsStorage__{name}ServiceUri"] = address
    with closing(server), pytest.MonkeyPatch.context() as patch:
        server.start_process(command, "Table service is successfully listening")
        patch.setenv("REQUESTS_CA_BUNDLE", str(directory / "certificate.pem"))
        yield load_settings(settings)


def test_storage_clients_use_trigger_identity(storage_settings, identity, tmp_path):
    blobs, queues = open_azure_storage(storage_settings)
    blobs.put_blob("invoices/one.pdf", b"content")
    blobs.download_blob("invoices/one.pdf", tmp_path / "copy")
    queues.send_message(INGESTION_QUEUE, "message")
    assert (tmp_path / "copy").read_bytes() == b"content"
    assert queues.count_messages(INGESTION_QUEUE) == 1
    assert identity.client_ids == {"for-storage"}
    assert identity.scopes == {"https://storage.azure.com/.default"}


@pytest.mark.parametrize("fault", [{"seconds": -60}, {"is_signed_in": False}])
def test_authentication_failure_raises_misconfigured_error(storage_settings, identity, fault):
    vars(identity).update(fault)
    with pytest.raises(MisconfiguredError, match="Storage authentication failed"):
        open_azure_storage(storage_settings)


def test_connection_string_takes_precedence_over_account_name():
    account_settings = {"AzureWebJobsStorage__accountName": "archive"}
    endpoints = [f"https://archive.{name}.core.windows.net" for name in ("blob", "queue")]
    assert load_settings(account_settings).storage == StorageSettings(None, *endpoints)
    assert load_settings(
        {**account_settings, "AzureWebJobsStorage": "plain"}
    ).storage == StorageSettings("plain")


@pytest.fixture
def odbc_calls(monkeypatch):
    """The recorded arguments of `pyodbc.connect`, which is patched to fail as if the server were
    down.
    """
    try:
        import pyodbc
    except ImportError:
        skip_missing_dependency("unixODBC (Debian package libodbc2)")
    calls = []

    def record_and_fail(connection_string, **options):
        calls.append((connection_string, options))
        raise pyodbc.OperationalError("08001", "no server")

    monkeypatch.setattr(pyodbc, "connect", record_and_fail)
    return calls


def connect_to_sql(server):
    environment = {
        "MAILROOM_DATABASE_URL": format_database_url(server),
        "AZURE_CLIENT_ID": "for-sql",
    }
    open_database(load_settings(environment))


def test_template_database_url_authenticates_with_token(identity, odbc_calls):
    with pytest.raises(UnavailableError, match="no server"):
        connect_to_sql("sql.example.org")
    ((connection_string, options),) = odbc_calls
    assert connection_string.split(";") == [
        "DRIVER={ODBC Driver 18 for SQL Server}",
        "Server=sql.example.org",
        "Database=mailroom",
        "Encrypt=yes",
    ]
    token = identity.token.encode("utf-16-le")
    assert options["attrs_before"] == {1256: struct.pack("<I", len(token)) + token}
    assert identity.client_ids == {"for-sql"}
    assert identity.scopes == {"https://database.windows.net/.default"}


def test_missing_token_raises_unavailable_error(identity, odbc_calls):
    identity.is_signed_in = False
    with pytest.raises(UnavailableError, match="az login"):
        connect_to_sql("sql.example.org")
    assert odbc_calls == []


def test_url_with_credentials_requests_no_token(odbc_calls):
    with pytest.raises(UnavailableError, match="no server"):
        connect_to_sql("ada:secret@sql.example.org")
    ((connection_string, options),) = odbc_calls
    assert "UID=ada" in connection_string
    assert "attrs_before" not in options


class MssqlPythonError(Exception):
    """Like mssql-python's errors, it has the error number in an attribute, not in its message."""

    def __init__(self, message, native_error=None):
        super().__init__(message)
        self.native_error = native_error


@pytest.fixture
def mssql_python(monkeypatch):
    """A mock of the optional driver, under SQLAlchemy's real dialect."""
    driver = Mock(paramstyle="pyformat", __version__="1.19.0", Error=MssqlPythonError)
    driver.ProgrammingError = driver.InterfaceError = MssqlPythonError
    driver.connect.side_effect = MssqlPythonError("no server")
    monkeypatch.setitem(sys.modules, "mssql_python", driver)
    return driver


@pytest.mark.parametrize("login", ["", "ada:secret@"])
def test_mssql_python_gets_a_token_unless_the_url_has_a_login(identity, mssql_python, login):
    url = f"mssql+mssqlpython://{login}sql.example.org/mailroom?Encrypt=yes"
    with pytest.raises(UnavailableError, match="no server"):
        open_database(load_settings({"MAILROOM_DATABASE_URL": url}))

    mssql_python.pooling.assert_called_once_with(enabled=False)
    (connection_string,), options = mssql_python.connect.call_args
    if login:
        assert "attrs_before" not in options
    else:
        token = identity.token.encode("utf-16-le")
        assert connection_string == "Server=sql.example.org;Database=mailroom;Encrypt=yes"
        assert options["attrs_before"] == {1256: struct.pack("<I", len(token)) + token}


def test_mssql_python_rejects_the_driver_option_of_pyodbc():
    with pytest.raises(MisconfiguredError, match="Remove `driver=`"):
        Database("mssql+mssqlpython://sql.example.org/mailroom?driver=ODBC+Driver+18")


@pytest.mark.parametrize(
    ("error_number", "expected_error"), [(40501, UnavailableError), (102, ProgrammingError)]
)
def test_mssql_python_errors_are_classified_by_number(tmp_path, error_number, expected_error):
    database = Database(f"sqlite:///{tmp_path / 'test.db'}")
    with closing(database), pytest.raises(expected_error), database.open_connection():
        raise ProgrammingError("SELECT 1", (), MssqlPythonError("failed", error_number))
