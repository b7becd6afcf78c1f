import pytest

from experiments import configs
from refinet_jax import InputError


def test_overrides_reach_one_module_or_all():
    stages = configs.named("refinet").overridden(["c.cube_mm=100,150", "noise_px=5", "a.stacked=false"]).stages
    assert (stages["c"].method.cube_mm, stages["a"].method.stacked) == ((100, 150), False)
    assert stages["a"].method.noise_px == stages["b"].method.noise_px == 5.0


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("b.learning_rat=1", "no key b.learning_rat; the nearest are b.learning_rate"),
        ("d.epochs=1", "no key d.epochs"),
        ("batch_size=1.5", "needs a value like 64"),
        ("learning_rate=-1", "negative"),
        ("batch_size=0", "at least 1"),
        ("optimizer=sgd", "adam, adamw or muon"),
        ("epochs", "needs a value"),
    ],
)
def test_bad_overrides_are_refused(override, message):
    with pytest.raises(InputError, match=message):
        configs.named("refinet").overridden([override])


def test_steps_rescale_the_schedule():
    schedule = configs.named("refinet_b").stages["b"].schedule
    assert schedule.length(640) == 1000
    assert configs.named("refinet_b").overridden(["epochs=20"]).stages["b"].schedule.cuts == (10, 15)
    assert configs.named("default").overridden(["epochs=2"]).stages["pose"].schedule.length(640) == 20
    rate = configs.named("refinet_b").overridden(["steps=200"]).stages["b"].schedule.rate(200)
    assert [rate(step) for step in (99, 100, 149, 150)] == pytest.approx([1e-3, 1e-4, 1e-4, 1e-5])
