"""The training step of every method, in pre-training and in a task."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from clu import metrics

from filit_jax.nets.network import Mode
from filit_jax.nets.ops import Ops
from filit_jax.nets.spectral_norm import normalise_spectrally
from filit_jax.training.devices import AXIS
from filit_jax.training.method import Fake, Loss, Method, StepInputs
from filit_jax.training.state import Constants, State

# uint8 "photos" [B, H, W, 3], int32 "labels" [B, H, W], float32 "positions" [B, H, W, 2], and more.
Batch = dict[str, Any]
# From generated images [B, H, W, 3] in [-1, 1] and the step's inputs to a weighted scalar.
ExtraLoss = Callable[[jax.Array, StepInputs], jax.Array]


@dataclasses.dataclass(frozen=True)
class StepConfig:
    """Everything that is compiled into the step. Equal configs share one program.

    Attributes:
      ema_decay: of the moving average of the generator's weights, or 0 for none.
      extra_losses: a user's own terms of the generator's loss, with their names.
    """

    method: Method
    mode: Mode
    ema_decay: float = 0.0
    extra_losses: tuple[tuple[str, ExtraLoss], ...] = ()

    def with_ops(self, ops: Ops) -> "StepConfig":
        """Returns the same step in other forms of the operations."""
        return dataclasses.replace(self, mode=dataclasses.replace(self.mode, ops=ops))

    def optimisers(self, constants: Constants) -> list[optax.GradientTransformation]:
        """Returns the generator's and the discriminator's."""
        beta1, beta2 = self.method.betas
        if beta1:
            adam = optax.scale_by_adam(beta1, beta2)
        else:  # The same, without a copy of the gradients that it would never use.
            adam = optax.scale_by_rms(beta2, eps=1e-8, eps_in_sqrt=False, bias_correction=True)
        scalings = self.method.update_scalings(constants, self.mode.num_classes)
        return [
            optax.chain(adam, optax.scale_by_learning_rate(rate), scaling)
            for rate, scaling in zip(constants.rates, scalings, strict=True)
        ]

    def inputs(self, constants: Constants, batch: Batch, key: jax.Array) -> StepInputs:
        """Returns what the method's networks and losses read."""
        extras = dict(batch)
        real = extras.pop("photos") / 127.5 - 1
        labels = extras.pop("labels")
        positions = extras.pop("positions")
        inputs = StepInputs(self.mode, constants, real, labels, positions, None, extras)
        return self.method.prepare(inputs, key)


def _discriminator_pass(
    method: Method, d: dict, fake: Fake, inputs: StepInputs
) -> tuple[Fake, dict, dict]:
    """Returns the gradient of `g_loss` by `fake`, that of `d_loss` by `d`, and their terms.

    Both losses need the discriminator's output for the fakes. It is computed once, and each loss's
    gradient is then pulled back through it.
    """
    on_fake, pull_back = jax.vjp(lambda d, x: method.discriminate(d, x.images, inputs), d, fake)

    def g_loss(fake: Fake, on_fake: Any) -> Loss:
        return method.g_loss(d, fake, on_fake, inputs)

    def d_loss(d: dict, on_fake: Any) -> Loss:
        return method.d_loss(d, fake, on_fake, inputs)

    (fake_grad, output_grad), g_terms = jax.grad(g_loss, (0, 1), has_aux=True)(fake, on_fake)
    fake_grad = optax.tree.add(fake_grad, pull_back(output_grad)[1])
    (d_grad, output_grad), d_terms = jax.grad(d_loss, (0, 1), has_aux=True)(d, on_fake)
    d_grad = optax.tree.add(d_grad, pull_back(output_grad)[0])
    return fake_grad, d_grad, g_terms | d_terms


def _in_micro_batches(
    config: StepConfig, d: dict, fake: Fake, inputs: StepInputs
) -> tuple[Fake, dict, dict]:
    """Returns what `_discriminator_pass` does, but keeps the features of a few pictures at a time.

    Each loss is a mean over pictures, and these networks hold no batch statistics. The mean over
    micro-batches is therefore the batch's, just as the mean over devices is.
    """
    batch_size = len(inputs.labels)
    size = config.mode.ops.micro_batch_size(batch_size)
    count = batch_size // size
    if count == 1:
        return _discriminator_pass(config.method, d, fake, inputs)

    def add_micro_batch(d_total: dict, start: jax.Array) -> tuple[dict, Any]:
        def cut(x: jax.Array) -> jax.Array:
            return jax.lax.dynamic_slice_in_dim(x, start, size) if x.ndim else x

        fake_grad, d_grad, terms = _discriminator_pass(
            config.method, d, jax.tree.map(cut, fake), inputs.micro_batch(cut)
        )
        return optax.tree.add(d_total, d_grad), (fake_grad, terms)

    starts = jnp.arange(0, batch_size, size)
    d_total, stacked = jax.lax.scan(add_micro_batch, optax.tree.zeros_like(d), starts)
    fake_grads, terms = stacked
    fake_grad = jax.tree.map(lambda grads, x: grads.reshape(x.shape) / count, fake_grads, fake)
    return fake_grad, optax.tree.scale(1 / count, d_total), jax.tree.map(jnp.mean, terms)


def gradients(
    config: StepConfig, state: State, constants: Constants, batch: Batch
) -> tuple[dict, dict, State, dict[str, jax.Array]]:
    """Returns both players' gradients, the state with new statistics, and the losses' terms.

    All are means over the devices. One batch of fakes serves both players.
    """
    method = config.method
    key = jax.random.fold_in(jax.random.key(constants.seed), state.step)
    inputs = config.inputs(constants, batch, key)

    def generate(trained: dict) -> tuple[Any, Any]:
        g = method.generator_variables(trained, constants.g)
        g, vectors = normalise_spectrally(g, state.vectors["g"])
        fake, batch_stats = method.generate(g | {"batch_stats": state.batch_stats}, inputs)
        return fake, (batch_stats, vectors)

    def normalise(trained: dict) -> tuple[dict, dict]:
        return normalise_spectrally(constants.d | trained, state.vectors["d"])

    fake, pull_back_g, (batch_stats, g_vectors) = jax.vjp(generate, state.g, has_aux=True)
    d, pull_back_d, d_vectors = jax.vjp(normalise, state.d, has_aux=True)
    fake_grad, d_grad, terms = _in_micro_batches(config, d, fake, inputs)
    # A user's loss may compare pictures with each other, so it sees the device's whole batch.
    for name, extra_loss in config.extra_losses:
        terms[name], images_grad = jax.value_and_grad(extra_loss)(fake.images, inputs)
        fake_grad = fake_grad._replace(images=fake_grad.images + images_grad)
    (g_grad,) = pull_back_g(fake_grad)
    (d_grad,) = pull_back_d(d_grad)

    g_grad, d_grad, terms = jax.lax.pmean((g_grad, d_grad, terms), AXIS)
    vectors = {"g": g_vectors, "d": d_vectors}
    state = dataclasses.replace(state, batch_stats=batch_stats, vectors=vectors)
    return g_grad, d_grad, state, terms


def train_step(
    config: StepConfig, state: State, constants: Constants, batch: Batch
) -> tuple[State, metrics.Collection]:
    """Updates both players once, from one device's share of a batch."""
    g_grad, d_grad, state, terms = gradients(config, state, constants, batch)
    g_optimiser, d_optimiser = config.optimisers(constants)
    g_updates, g_moments = g_optimiser.update(g_grad, state.g_optimiser)
    d_updates, d_moments = d_optimiser.update(d_grad, state.d_optimiser)
    g = optax.apply_updates(state.g, g_updates)
    d = optax.apply_updates(state.d, d_updates)

    g_ema = None
    if config.ema_decay:
        # The ramp keeps the random first weights out of a short run's average.
        rate = 1 - jnp.minimum(config.ema_decay, state.step / (state.step + 10))
        # As a subtraction, it keeps every bit of a row that does not change, negative zeros too.
        g_ema = jax.tree.map(lambda old, new: old - rate * (old - new), state.g_ema, g)
    changes = {"g": g, "d": d, "g_ema": g_ema, "g_optimiser": g_moments, "d_optimiser": d_moments}
    return dataclasses.replace(state, step=state.step + 1, **changes), loss_metrics(terms)


@functools.lru_cache(maxsize=8)
def parallel_step(config: StepConfig) -> Any:
    """Returns `train_step` over all devices. The batch has a device axis; the state is donated."""
    step = functools.partial(train_step, config)
    return jax.pmap(step, AXIS, in_axes=(None, None, 0), out_axes=None, donate_argnums=0)


@functools.lru_cache(maxsize=8)
def parallel_statistics(config: StepConfig) -> Any:
    """Returns a function from the generator, the constants, a batch and a seed to statistics."""

    def statistics(g: dict, constants: Constants, batch: Batch, seed: jax.Array) -> dict:
        return config.method.generate(g, config.inputs(constants, batch, jax.random.key(seed)))[1]

    return jax.pmap(statistics, AXIS, in_axes=(None, None, 0, None), out_axes=None)


@functools.cache
def _collection(names: tuple[str, ...]) -> Any:
    return metrics.Collection.create(**{name: metrics.Average.from_output(name) for name in names})


def loss_metrics(terms: dict[str, jax.Array]) -> metrics.Collection:
    """Wraps a step's losses for the loop, which averages them between logs."""
    return _collection(tuple(terms)).single_from_model_output(**terms)
