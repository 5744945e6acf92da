"""A few hundred of the cases that mutation.py runs on any files."""

import pytest

from mutation import outcomes
from small_models import archives


@pytest.mark.filterwarnings("ignore")
def test_damaged_archives_give_errors_or_results():
    counts = outcomes(archives().values(), 600)
    # Otherwise the changes would not be getting past the zip and the compiler.
    assert min(counts["result"], counts["refused by load"], counts["refused by call"]) > 30
