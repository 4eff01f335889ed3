from tests.web.conftest import api

__all__ = ["api"]
