"""HTTP handlers. Each module declares its routes in `ROUTES`."""

from importlib import import_module

from pipeline.web.routing import Route

_MODULE_NAMES = (
    "clusters",
    "decisions",
    "documents",
    "progress",
    "search",
    "status",
    "suppliers",
    "types",
    "uploads",
)


def load_api_routes() -> list[Route]:
    return [route for name in _MODULE_NAMES for route in import_module(f"{__name__}.{name}").ROUTES]
