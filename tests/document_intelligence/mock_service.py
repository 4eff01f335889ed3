"""A loopback mock of the Document Intelligence REST API, and builders for its responses."""

import io
import json
import re
import threading
import uuid
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from PIL import Image
from pypdf import PdfReader

API_KEY = "a-key-for-tests"
ACCESS_TOKEN = "a-token-for-tests"
API_VERSIONS = {"formrecognizer": "2023-07-31", "documentintelligence": "2024-11-30"}
_ROUTE = re.compile(
    r"/(?P<root>\w+)/(?P<kind>documentModels|documentClassifiers)/(?P<model>[^/:]+)"
    r"(?::analyze|/analyzeResults/(?P<operation>.+))?"
)
_TIMESTAMPS = {
    "createdDateTime": "2026-03-16T09:00:00Z",
    "lastUpdatedDateTime": "2026-03-16T09:00:02Z",
}


def make_error_body(code, inner_code=None):
    inner_error = (
        {"innererror": {"code": inner_code, "message": "The particulars."}} if inner_code else {}
    )
    return {"error": {"code": code, "message": "It went wrong.", **inner_error}}


def make_failed_body(code, inner_code=None):
    """Return the body of a failed analysis, which is sent with HTTP status 200."""
    return {"status": "failed", **_TIMESTAMPS, **make_error_body(code, inner_code)}


RUNNING_BODY = {"status": "running", **_TIMESTAMPS}


@dataclass
class MockText:
    """A line of text. `box` is in fractions of the submitted image."""

    content: str
    confidence: float | None = 0.98
    box: tuple = (0.1, 0.1, 0.3, 0.12)
    page: int = 1
    word_confidence: float = 0.99
    # Extra JSON members of the field, such as its type and the service's parsed value.
    json_members: dict | None = None


def make_currency_field(content, amount, code="USD", **options):
    value = {"currencySymbol": "$", "amount": amount, "currencyCode": code}
    return MockText(content, json_members={"type": "currency", "valueCurrency": value}, **options)


def make_date_field(content, value, **options):
    return MockText(content, json_members={"type": "date", "valueDate": value}, **options)


class ResultBuilder:
    """Builds an `analyzeResult` for pages of the given (width, height, unit)."""

    def __init__(self, sizes, angle=0):
        self.content, self.documents = "", []
        self.pages = [
            {"pageNumber": number, "angle": angle, "width": width, "height": height, "unit": unit}
            | {"words": [], "lines": [], "spans": [{"offset": 0, "length": 0}]}
            for number, (width, height, unit) in enumerate(sizes, 1)
        ]

    def add_line(self, text):
        """Add `text` as a line of its page, and return the JSON members of a field with that
        content.
        """
        page, (left, top, right, bottom) = self.pages[text.page - 1], text.box
        spans = [{"offset": len(self.content), "length": len(text.content)}]
        character_width = (right - left) / len(text.content)
        for word in re.finditer(r"\S+", text.content):
            box = (
                left + character_width * word.start(),
                top,
                left + character_width * word.end(),
                bottom,
            )
            span = {"offset": len(self.content) + word.start(), "length": len(word[0])}
            word_json = {"content": word[0], "polygon": _make_polygon(box, page), "span": span}
            page["words"].append({**word_json, "confidence": text.word_confidence})
        self.content += text.content + "\n"
        polygon = _make_polygon(text.box, page)
        page["lines"].append({"content": text.content, "polygon": polygon, "spans": spans})
        regions = [{"pageNumber": text.page, "polygon": polygon}]
        return {"content": text.content, "boundingRegions": regions, "spans": spans}

    def add_document(self, doc_type, fields=None, pages=None, confidence=1):
        regions = [
            {"pageNumber": number, "polygon": _make_polygon((0, 0, 1, 1), self.pages[number - 1])}
            for number in pages or range(1, len(self.pages) + 1)
        ]
        self.documents.append(
            {"docType": doc_type, "boundingRegions": regions, "confidence": confidence}
            | {"fields": self._build_field(fields or {})["valueObject"]}
            | {"spans": [{"offset": 0, "length": len(self.content)}]}
        )
        return self

    def _build_field(self, value):
        if isinstance(value, list):
            return {"type": "array", "valueArray": [self._build_field(row) for row in value]}
        if isinstance(value, dict):
            cells = {name: self._build_field(cell) for name, cell in value.items()}
            return {"type": "object", "valueObject": cells}
        text = MockText(value) if isinstance(value, str) else value
        confidence_member = {} if text.confidence is None else {"confidence": text.confidence}
        if not text.content:
            return {"type": "string", **confidence_member}
        value_members = text.json_members or {"type": "string", "valueString": text.content}
        return {**value_members, **self.add_line(text), **confidence_member}

    def to_json(self, model="a-model", version="2023-07-31"):
        return {
            "apiVersion": version,
            "modelId": model,
            "stringIndexType": "unicodeCodePoint",
            "content": self.content,
            "pages": self.pages,
            "documents": self.documents,
        }


def _make_polygon(box, page):
    left, top, right, bottom = box
    corners = ((left, top), (right, top), (right, bottom), (left, bottom))
    return [
        round(coordinate, 4)
        for x, y in corners
        for coordinate in (x * page["width"], y * page["height"])
    ]


def _get_page_sizes(body):
    if body.startswith(b"%PDF"):
        boxes = (page.mediabox for page in PdfReader(io.BytesIO(body)).pages)
        return [(float(box.width) / 72, float(box.height) / 72, "inch") for box in boxes]
    return [(*Image.open(io.BytesIO(body)).size, "pixel")]


@dataclass
class Submission:
    model: str
    version: str
    body: bytes
    pages: int


class MockService(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        # Maps a model ID to a function that populates a `ResultBuilder`.
        self.models = {}
        # Scripted responses that precede normal behaviour: (status, body, headers), or a callable.
        self.on_submit, self.on_poll = deque(), deque()
        self.max_pages, self.max_bytes, self.api_roots = 2000, 500_000_000, set(API_VERSIONS)
        self.requests, self.submissions, self.operations = [], [], {}
        self.shutdown_event = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown_event.set()
        self.shutdown()
        self.server_close()

    def block_until_shutdown(self):
        self.shutdown_event.wait()

    def handle_error(self, request, client_address):
        if not self.shutdown_event.is_set():
            super().handle_error(request, client_address)

    def build_response(self, method, target, headers, body):
        self.requests.append((method, target))
        url = urlsplit(target)
        route, version = _ROUTE.fullmatch(url.path), parse_qs(url.query).get("api-version")
        if (
            not route
            or route["root"] not in self.api_roots
            or version != [API_VERSIONS[route["root"]]]
        ):
            return 404, make_error_body("404"), {}
        if headers["Ocp-Apim-Subscription-Key"] != API_KEY and (
            headers["Authorization"] != f"Bearer {ACCESS_TOKEN}"
        ):
            return 401, make_error_body("401"), {}
        if scripted_responses := self.on_submit if method == "POST" else self.on_poll:
            scripted_response = scripted_responses.popleft()
            if (
                response := scripted_response()
                if callable(scripted_response)
                else scripted_response
            ):
                return response
        if route["model"] not in self.models:
            return 404, make_error_body("NotFound", "ModelNotFound"), {}
        if method == "POST":
            return self._accept_submission(route, version[0], body)
        if not route["operation"]:
            return 200, {"modelId": route["model"]}, {}
        if route["operation"] not in self.operations:
            return 404, make_error_body("NotFound", "OperationNotFound"), {}
        result = self.operations[route["operation"]]
        return 200, {"status": "succeeded", **_TIMESTAMPS, "analyzeResult": result}, {}

    def _accept_submission(self, route, version, body):
        if len(body) > self.max_bytes:
            return 400, make_error_body("InvalidRequest", "InvalidContentLength"), {}
        sizes, operation = _get_page_sizes(body), str(uuid.uuid4())
        self.submissions.append(Submission(route["model"], version, body, len(sizes)))
        result = ResultBuilder(sizes[: self.max_pages])
        self.models[route["model"]](result)
        self.operations[operation] = result.to_json(route["model"], version)
        path = route[0].replace(":analyze", f"/analyzeResults/{operation}")
        return 202, None, {"Operation-Location": f"{self.endpoint}{path}?api-version={version}"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body, headers = self.server.build_response(
            self.command, self.path, self.headers, request_body
        )
        content = body if isinstance(body, bytes) else json.dumps(body).encode() if body else b""
        self.send_response(status)
        content_type_header = {"Content-Type": "application/json; charset=utf-8"} if content else {}
        for name, value in {
            **content_type_header,
            "Content-Length": len(content),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass
