from datetime import UTC, datetime

import pytest

from callgate_router.core.times import parse_expiry


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2027-06-30", datetime(2027, 7, 1, tzinfo=UTC)),
        ("2027-06-30T12:00:00Z", datetime(2027, 6, 30, 12, tzinfo=UTC)),
        ("1801011200", datetime(2027, 1, 27, 0, 53, 20, tzinfo=UTC)),  # It begins like 1801-01-12.
    ],
)
def test_only_a_date_expires_at_the_end_of_its_day(text, expected):
    assert parse_expiry(text) == expected
