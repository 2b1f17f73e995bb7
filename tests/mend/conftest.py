"""A proxy that asks again."""

import pytest
from wire_cases import proxy


@pytest.fixture(scope="module")
def url(upstream):
    with proxy(upstream, retries=2) as url:
        yield url
