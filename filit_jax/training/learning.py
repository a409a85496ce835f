"""Learning classes from a few photos, by training new rows and nothing else of the generator."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from filit_jax import notebook
from filit_jax.config import resolve, step_count
from filit_jax.data.classes import class_key, clean_name, rows_by_name
from filit_jax.data.dataset import Dataset, require_dataset
from filit_jax.data.pipeline import Crops, flip_table
from filit_jax.data.shots import shot_views
from filit_jax.data.views import View
from filit_jax.errors import FilitError
from filit_jax.messages import some
from filit_jax.model.class_info import MAX_LEARNED_BESIDE, ClassInfo
from filit_jax.model.file import check_storable
from filit_jax.model.model import Model, require_model
from filit_jax.model.tensors import take_rows
from filit_jax.nets.generator import initial_generator
from filit_jax.training import devices, loop, transfer
from filit_jax.training.perception import load_perceptual
from filit_jax.training.recipe import Recipe, make_recipe
from filit_jax.training.state import Constants, State, initial_state
from filit_jax.training.step import bound_step
from filit_jax.training.surroundings import surround

logger = logging.getLogger(__name__)

# The tables are padded to hold a multiple of this many added classes, so tasks share one program.
_CAPACITY_STEP = 32
_WATCH_EVERY = 5


class Progress(NamedTuple):
    """How far `learn` has come: the model as it stands, and a shot in its rows to draw."""

    step: int
    steps: int
    model: Model
    example: View


def _show_inline(update: Callable, progress: Progress) -> None:
    photo, labels = progress.example
    caption = f"A shot, its label map, and the picture after {progress.step} steps"
    update(notebook.show(photo, labels, progress.model.generate(labels), caption=caption))


def new_classes(known: Sequence[str], shots: Dataset) -> list[str]:
    """Returns the classes that have pixels in the shots and are not `known`; at least one."""
    wanted = (shots.pixels.sum(axis=0) > 0) & (rows_by_name(shots.classes, known) < 0)
    if not wanted.any():
        raise FilitError(
            "The model already has every class that these photos show. To learn one again, "
            "give it a new name, as in --class road=road/cobbled, or use --prefix."
        )
    return [shots.classes[row] for row in np.flatnonzero(wanted)]


def choose_classes(
    model: Model, shots: Dataset, wanted: Sequence[str] | Mapping[str, str] | None
) -> tuple[Dataset, list[str]]:
    """Returns the shots with any classes renamed, and the names to add to the model."""
    names, shown = list(shots.classes), shots.pixels.sum(axis=0) > 0
    if wanted is None:
        return shots, new_classes(model.classes, shots)
    if not isinstance(wanted, Mapping):
        wanted = {name: name for name in ([wanted] if isinstance(wanted, str) else wanted)}
    if not wanted:
        raise FilitError("The list of classes is empty. Leave it out to learn all the new ones.")
    known, new_names = set(map(class_key, model.classes)), dict[int, str]()
    for (old, name), index in zip(wanted.items(), rows_by_name(list(wanted), names), strict=True):
        if index <= 0 or not shown[index]:
            present = [n for n, s in zip(shots.classes[1:], shown[1:], strict=True) if s]
            raise FilitError(f"No photo shows the class {old!r}. They show {some(present, 30)}.")
        if class_key(new_names.setdefault(index, name)) != class_key(name):
            raise FilitError(f"{old!r} is given two names, {new_names[index]!r} and {name!r}.")
        if name != old:
            names[index] = clean_name(name, "--class")
        if class_key(names[index]) in known:
            raise FilitError(
                f"The model already has {name!r}, and never changes a class. Give it a new name, "
                f"such as '{old}/new' (with the command, --class '{old}={old}/new')."
            )
    if len(set(rows_by_name(names, names))) < len(names):
        raise FilitError("A new name is also the name of another class in the photos.")
    chosen = sorted(set(rows_by_name(list(wanted), shots.classes)))
    return shots.renamed(names), [names[index] for index in chosen]


def _added_classes(
    model: Model, shots: Dataset, donors: Sequence[str | None], former_names: Mapping[str, str]
) -> list[ClassInfo]:
    """Returns the records of the new classes.

    Args:
      shots: in the rows of `model`, followed by the new classes.
      former_names: each new class's name in the data as it was given.
    """
    shows = (shots.pixels > 0).tocsc()[:, model.base_rows :]
    by_photo, known = shows.tocsr(), set(map(class_key, model.classes))
    names, added = shots.classes[model.base_rows :], []
    for column, donor in enumerate(donors, len(model.classes) - model.base_rows):
        photos = shows[:, [column]].nonzero()[0]
        others = np.setdiff1d(by_photo[photos].nonzero()[1], [column])
        former = former_names[names[column]]
        info = ClassInfo(
            names[column],
            added=True,
            donor=donor,
            renamed_from=former if class_key(former) in known else None,
        )
        # One more than it lists is enough to show that there were more.
        added.append(info.beside([names[other] for other in others[: MAX_LEARNED_BESIDE + 1]]))
    return added


def grow(model: Model, added: Sequence[ClassInfo], seed: int) -> Model:
    """Appends classes as copies of their donors or, if they have none, with fresh rows."""
    donors = [info.donor for info in added if info.donor]
    if donors:
        rows = take_rows(model.modulation, rows_by_name(donors, model.classes))
    else:
        random = np.random.default_rng([seed, len(model.classes)])
        rows = initial_generator(random, model.generator_layout, len(added))["modulation"]
    return model.with_classes(added, rows)


def capacity(base: int, classes: int) -> int:
    """Returns how many rows the step's tables get, for `classes` of which `base` are the base's."""
    return base + -(-(classes - base) // _CAPACITY_STEP) * _CAPACITY_STEP


def padded_tables(grown: Model, length: int) -> tuple[dict, dict]:
    """Returns the generator's "modulation" and the discriminator's head, for `length` rows."""
    base, classes, rows = grown.base_rows, len(grown.classes), np.arange(length)
    # The stored discriminator is the base's, so every added class takes its donor's channel. One
    # without a donor takes that of "unlabelled", which nothing was ever trained towards.
    donors = [info.donor or grown.classes[0] for info in grown.class_info[base:]]
    sources = np.where(rows < base, rows, 0)
    sources[base:classes] = rows_by_name(donors, grown.classes)
    return (
        {"modulation": take_rows(grown.modulation, np.where(rows < classes, rows, 0))},
        take_rows(grown.discriminator["params"]["head"], np.concatenate([[0], sources + 1])),
    )


def starting_point(
    grown: Model, first: int, config: ConfigDict, perceptual: dict
) -> tuple[Recipe, State, Constants]:
    """Returns what the step needs to train the rows of `grown` from `first` on."""
    base, classes = grown.base_rows, len(grown.classes)
    rows = np.arange(capacity(base, classes))
    recipe = make_recipe(
        grown,
        config.learn,
        config.runtime,
        len(rows),
        live_statistics=False,
        # The anchor acts on the pixels that the mask leaves out, so it needs the mask.
        labelled_only=bool(config.learn.labelled_only or config.learn.anchor_weight),
        anchor_weight=config.learn.anchor_weight,
    )
    g, head = padded_tables(grown, len(rows))
    d, real = grown.discriminator["params"], rows < classes
    frozen = {"params": grown.params}, {"decoder": d["decoder"]}
    seed = np.uint32(config.seed)
    constants = Constants(*frozen, perceptual, seed, np.int32(classes), np.int32(first), g)
    state = initial_state(
        recipe,
        grown,
        constants,
        g,
        {"encoder": d["encoder"], "head": head},
        trainable=(real & (rows >= first), real & (rows >= base)),
    )
    return recipe, state, constants


def run_task(
    step: Callable,
    state: State,
    crops: Crops,
    photos: int,
    config: ConfigDict,
    watch: Callable[[int, int, State], None] | None = None,
) -> State:
    """Runs `step` as the `learn` settings ask. `watch` gets steps done, steps and the state."""
    batch_size = devices.global_batch_size(config.learn.batch_size)
    steps = range(step_count(config.learn, photos))
    hooks = loop.Hooks(config.runtime.log_every)
    if not steps:
        return state
    if watch:
        watch(0, len(steps), state)
        hooks = dataclasses.replace(
            hooks,
            preview_every=_WATCH_EVERY,
            preview=lambda done, now: watch(done, len(steps), now),
        )
    with crops.batches(batch_size, steps, devices.shard()) as batches:
        return loop.run(step, state, batches, steps, "learn", hooks)


def learn(
    model: Model,
    dataset: Dataset,
    config: ConfigDict | None = None,
    *,
    classes: Sequence[str] | Mapping[str, str] | None = None,
    steps: int | None = None,
    seed: int | None = None,
    watch: Callable[[Progress], None] | None = None,
) -> Model:
    """Returns `model` with more classes. All that it drew before, it draws the same.

    Args:
      model: is left as it is.
      dataset: the shots, from `read_dataset`. Classes are matched with the model's by name.
      config: from `preset`. Only `seed`, `learn`, `runtime` and `perceptual.weights` are read.
      classes: the data's classes to learn, or a map from them to new names. By default, all that
        have pixels and that the model lacks. Other unknown classes count as unlabelled.
      steps: in place of `config.learn.steps`. With 0, each class is only a copy of its donor.
      seed: in place of `config.seed`.
      watch: is called before the first step and after every fifth, and may raise to stop. In a
        notebook, it shows the example by default.
    """
    require_model(model)
    require_dataset(dataset)
    config = resolve(config, "learn", steps, seed)
    shots, names = choose_classes(model, dataset, classes)
    former_names = dict(zip(shots.classes, dataset.classes, strict=True))
    first = len(model.classes)
    new_rows = tuple(range(first, first + len(names)))
    shots = shots.in_rows_of(model.classes + names)
    shots = shots.select(np.flatnonzero(shots.pixels[:, first:].sum(axis=1)))
    pixels = shots.pixels.sum(axis=0)
    for info, count in zip(model.class_info[1:], pixels[1:], strict=False):
        if count and not info.seen:
            logger.warning(
                "The base has %r but never saw it. Learn it under a new name.", info.name
            )
    views = shot_views(shots, new_rows, model.scale, config.learn.zoom)
    perceptual, weights = load_perceptual(model.perceptual, config.perceptual.weights)

    donors: list[str | None] = [None] * len(names)
    if config.learn.transfer and model.prototypes.any():
        looks = transfer.prototypes(
            views, len(shots.classes), model.scale.size, perceptual, weights
        )
        nearest = devices.from_writer(transfer.nearest_donors(looks[first:], model.prototypes))
        donors = [model.class_info[row].name for row in nearest]
    added = _added_classes(model, shots, donors, former_names)
    for info in added:
        logger.info(
            "Learning %r, from %s.", info.name, repr(info.donor) if info.donor else "scratch"
        )
    grown = grow(model, added, config.seed)
    check_storable(grown)

    if step_count(config.learn, len(shots)) == 0:
        return grown
    recipe, state, constants = starting_point(grown, first, config, weights)
    flips = flip_table(shots) if config.learn.flip else None
    if config.learn.surround:
        views = [surround(view, model) for view in views]
    crops = Crops(views, model.scale.size, config.seed, flips, focus=new_rows)
    example = max(views, key=lambda view: (view.labels >= first).mean())

    def model_of(state: State) -> Model:
        tables = take_rows((state.g_average or state.g)["modulation"], slice(len(grown.classes)))
        return dataclasses.replace(grown, modulation=tables, batch_stats=state.batch_stats)

    if not watch and notebook.in_notebook():
        watch = functools.partial(_show_inline, notebook.live_output())

    def tell(done: int, total: int, now: State) -> None:
        if watch:
            watch(Progress(done, total, model_of(now), example))

    step = bound_step(recipe, constants)
    return model_of(run_task(step, state, crops, len(shots), config, tell if watch else None))
