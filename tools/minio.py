"""A real S3 server on loopback, for the tests and the benchmarks."""

from __future__ import annotations

import hashlib
import hmac
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlencode
from xml.etree import ElementTree

from tools.environments import conda_packages
from tools.loopback import await_start, free_ports

ACCESS_KEY, SECRET_KEY, REGION = "cowl", "hunter2-of-minio", "us-east-1"


def minio_prefix() -> Path:
    return conda_packages("minio", ["minio-server=2025.01.20.14.49.07"])


def authorization(method: str, target: str, headers: Mapping[str, str], service: str = "s3") -> str:
    """The administrator's signature over all of `headers`, whose names are in lower case."""
    path, _, query = target.partition("?")
    names, date = sorted(headers), headers["x-amz-date"]
    request = [method, quote(unquote(path))]
    request += [urlencode(sorted(parse_qsl(query, keep_blank_values=True)), quote_via=quote)]
    request += [f"{name}:{' '.join(headers[name].split())}" for name in names]
    request += ["", ";".join(names), headers["x-amz-content-sha256"]]
    digest = hashlib.sha256("\n".join(request).encode()).hexdigest()
    scope = f"{date[:8]}/{REGION}/{service}/aws4_request"
    key = f"AWS4{SECRET_KEY}".encode()
    for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{date}\n{scope}\n{digest}"]:
        key = hmac.digest(key, part.encode(), "sha256")
    fields = f"Credential={ACCESS_KEY}/{scope}, SignedHeaders={';'.join(names)}"
    return f"AWS4-HMAC-SHA256 {fields}, Signature={key.hex()}"


class Minio(AbstractContextManager["Minio"]):
    """`variables` is all that a client needs in its environment."""

    access_key, secret_key, region = ACCESS_KEY, SECRET_KEY, REGION

    def __init__(self) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="cowl-minio-")
        self.folder = Path(self.scratch.name)
        [self.port] = free_ports(1)
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.variables = {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        settings = {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY}
        settings |= {f"MINIO_{name}": "off" for name in ("UPDATE", "BROWSER", "CALLHOME_ENABLE")}
        flags = f"server --address 127.0.0.1:{self.port} --certs-dir certificates data"
        log = self.folder / "server.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [minio_prefix() / "bin/minio", *flags.split()],
                cwd=self.folder,
                env={"PATH": os.defpath, "HOME": str(self.folder), **settings},
                stdout=output,
                stderr=output,
            )
        try:
            await_start(self.process, log, lambda: self.request("GET", "/"), OSError, RuntimeError)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.scratch.cleanup()

    def __exit__(self, *_: object) -> None:
        self.close()

    def request(self, method: str, target: str, body: bytes = b"", service: str = "s3") -> bytes:
        headers = {
            "host": f"127.0.0.1:{self.port}",
            "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
            "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
        }
        if service == "sts":
            headers["content-type"] = "application/x-www-form-urlencoded"
        headers["authorization"] = authorization(method, target, headers, service)
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, target, body, headers)
            reply = connection.getresponse()
            content = reply.read()
        if reply.status >= 300:
            raise RuntimeError(f"MinIO answered {reply.status} to {method} {target}: {content!r}")
        return content

    def make_bucket(self, name: str) -> None:
        self.request("PUT", f"/{name}")

    def temporary_credentials(self) -> dict[str, str]:
        """`variables`, with keys that expire. MinIO grants no less than 900 seconds."""
        form = "Action=AssumeRole&Version=2011-06-15&DurationSeconds=900"
        reply = ElementTree.fromstring(self.request("POST", "/", form.encode(), "sts"))
        fields = {
            "AWS_ACCESS_KEY_ID": "AccessKeyId",
            "AWS_SECRET_ACCESS_KEY": "SecretAccessKey",
            "AWS_SESSION_TOKEN": "SessionToken",
            "AWS_CREDENTIAL_EXPIRATION": "Expiration",
        }
        return self.variables | {k: reply.findtext(f".//{{*}}{v}", "") for k, v in fields.items()}
