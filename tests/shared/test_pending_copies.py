"""Azurite completes every copy synchronously, so a loopback server reports the pending state."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from shared.settings import StorageSettings
from shared.storage.azure_blobs import AzureBlobStore

LAST_MODIFIED = "Mon, 02 Mar 2026 09:00:00 GMT"


class BlobHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.send_header("ETag", '"0x1"')
        self.send_header("Last-Modified", LAST_MODIFIED)
        self.send_header("x-ms-blob-type", "BlockBlob")
        self.send_header("x-ms-copy-status", self.server.copy_status)
        self.end_headers()

    def do_GET(self):
        # The service lists the status only for `include=copy`.
        status = f"<CopyStatus>{self.server.copy_status}</CopyStatus>" * ("copy" in self.path)
        body = (
            "<EnumerationResults><Blobs><Blob><Name>scan.pdf</Name><Properties>"
            f"<Last-Modified>{LAST_MODIFIED}</Last-Modified><Etag>0x1</Etag>"
            f"<Content-Length>0</Content-Length><BlobType>BlockBlob</BlobType>{status}"
            "</Properties></Blob></Blobs><NextMarker/></EnumerationResults>"
        ).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/xml")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.mark.parametrize("copy_status", ["pending", "success", "failed", "aborted"])
def test_a_blob_is_hidden_from_events_and_sweeps_only_while_its_copy_is_pending(copy_status):
    with HTTPServer(("127.0.0.1", 0), BlobHandler) as server:
        server.copy_status = copy_status
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}/test"
        blobs = AzureBlobStore(
            StorageSettings(f"BlobEndpoint={endpoint};AccountName=test;AccountKey=dGVzdA==")
        )
        try:
            blob = blobs.find_blob("incoming-files/scan.pdf")
            ((listed_blobs, _),) = blobs.list_blob_pages("incoming-files")
        finally:
            server.shutdown()

    assert (blob is None) == (copy_status == "pending")
    assert listed_blobs == ([blob] if blob else [])
