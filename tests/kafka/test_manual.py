"""The pages of the manual whose examples need a broker."""

import manual
import pytest


@pytest.mark.parametrize("page", manual.with_examples(broker=True), ids=lambda page: page.name)
def test_examples(page, request, brokers):
    manual.Reader(request, brokers).follow(page)
