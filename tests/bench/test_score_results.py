import numpy as np
import pytest
from scipy import stats

from anygamerenderer.bench.score_results import Estimate, estimate


def test_the_interval_is_scipys_percentile_bootstrap_and_is_the_same_every_time():
    values = np.random.default_rng(3).beta(5, 2, 14)
    expected = stats.bootstrap(
        [values], np.mean, method="percentile", n_resamples=50_000, rng=1
    ).confidence_interval
    found = estimate(values)
    assert found == estimate(values) == pytest.approx((values.mean(), *expected, 14), abs=0.004)


def test_a_case_without_the_score_is_left_out_and_one_case_has_no_interval():
    assert estimate([0.0, None, 1.0]) == Estimate(0.5, 0, 1, 2)
    assert estimate([None, 0.25]) == Estimate(0.25, None, None, 1)
    assert estimate([None]) == Estimate(None, None, None, 0)


@pytest.mark.filterwarnings("error")
def test_cases_that_all_score_alike_have_that_score_as_their_interval():
    assert estimate([1, 1, 1]) == Estimate(1, 1, 1, 3)
    assert estimate([0.0, 0.0]) == Estimate(0, 0, 0, 2)
