from markpaint_client.eta import EtaEstimator


def test_rate_is_measured_from_the_first_update():
    estimator = EtaEstimator(iter([100, 101, 104, 110]).__next__)
    assert [estimator.update(completed, 100) for completed in (50, 50, 60, 101)] == [None, None, 16, 0]
