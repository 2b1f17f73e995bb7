"""A proxy that asks again, before an upstream with all four formats and before one with chat alone."""

import pytest
from faulty_upstream import running_upstream
from wire_cases import proxy


@pytest.fixture(scope="module", params=["same format", "chat only"])
def upstream(request):
    with running_upstream(has_chat_only=request.param == "chat only") as app:
        yield app


@pytest.fixture(scope="module")
def url(upstream):
    with proxy(upstream, retries=2) as url:
        yield url
