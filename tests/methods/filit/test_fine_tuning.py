import numpy as np

import filit_jax
from filit_jax.experiment.methods import FINE_TUNED, plan_of
from filit_jax.training.task import learn_task
from tests import tiny


def test_fine_tuning_learns_the_task_forgets_the_base_and_keeps_its_decoder(base):
    shots, old = tiny.blocks("snow"), tiny.blocks().pairs[0].labels()
    config = tiny.config("learn.steps=60")
    tuned = learn_task(plan_of(FINE_TUNED, config, base), base, shots)
    copied = filit_jax.learn(base, shots, steps=0)
    labels, photo = shots.in_rows_of(tuned.classes).pairs[0].labels(), shots.pairs[0].photo()
    before, after = (np.abs(m.generate(labels) - photo.astype(int)).mean() for m in (copied, tuned))
    assert after < 0.8 * before
    assert np.abs(tuned.generate(old).astype(int) - base.generate(old)).mean() > 5
    was, now = (model.d_variables["params"] for model in (base, tuned))
    tiny.assert_same_bits(now["decoder"], was["decoder"])
    assert not np.array_equal(now["head"]["bias"][:5], was["head"]["bias"])
