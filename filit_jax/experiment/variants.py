"""The table of all that an experiment can train, by the names that its config uses."""

import dataclasses
import functools
import re

from ml_collections import ConfigDict

from filit_jax.config import flatten, override, preset
from filit_jax.errors import FilitError
from filit_jax.experiment.methods import FILIT, FINE_TUNED, method_of

MAIN = "filit"
# The settings in which the "plus" variant follows the `small` preset.
_OUR_LOSSES = ("_weight", "lighting", "labelled_only")
_FILIT_ONLY = ("plus", "sft", "no-conv", "no-norm")


@dataclasses.dataclass(frozen=True)
class Variant:
    """One row of the report's tables, or one more seed of it.

    Attributes:
      tables: the supplement's tables that it belongs in.
      system: FILIT, its fine-tuned control, or a section of the `baselines` settings.
      joint: it trains once, on the base's photos and all the shots together.
      shares_base: it starts from FILIT's base.
      settings: its changes to the config.
      shots: if not 0, it is given only this many of each task's.
      repeat: what is added to the seed of its tasks. Its base stays the same.
      base_repeat: what is added to the seed of its base and of its tasks.
    """

    name: str
    title: str
    tables: tuple[str, ...]
    system: str = FILIT
    joint: bool = False
    shares_base: bool = False
    settings: tuple[str, ...] = ()
    shots: int = 0
    repeat: int = 0
    base_repeat: int = 0

    @property
    def folder(self) -> str:
        """Its name in the work directory."""
        return self._with_base_seed(self.name) + (f"-seed{self.repeat}" if self.repeat else "")

    @property
    def base_folder(self) -> str:
        """The `folder` of the variant whose base it starts from."""
        return self._with_base_seed(MAIN if self.shares_base else self.name)

    def _with_base_seed(self, name: str) -> str:
        return f"{name}-base{self.base_repeat}" if self.base_repeat else name

    @property
    def stores_packs(self) -> bool:
        """Whether a task's file holds only its rows. The main run's are whole models."""
        return self.system == FILIT and self.folder != MAIN

    def config(self, config: ConfigDict, task: bool = False) -> ConfigDict:
        """Returns the settings of its base or of its tasks."""
        seed = config.seed + self.base_repeat + (self.repeat if task else 0)
        return override(config, [*self.settings, f"seed={seed}"])


def _table(config: ConfigDict) -> list[Variant]:
    half = tuple(-(-width // 2) for width in config.generator.widths)
    ours = [
        f"{key}={value}"
        for key, value in flatten(preset("small")).items()
        if key.endswith(_OUR_LOSSES)
    ]
    epochs = config.baselines.oracle_epochs or config.train.epochs
    oracle = functools.partial(
        Variant, tables=("S3",), joint=True, settings=(f"train.epochs={epochs}",)
    )
    ablation = functools.partial(Variant, tables=("S5",))
    return [
        Variant(MAIN, "FILIT", ("S2", "S3", "S5")),
        Variant("plus", "FILIT with our additions", ("S2",), settings=tuple(ours)),
        ablation("mini", "FILIT-mini", settings=(f"generator.widths={half}",)),
        Variant("oracle", "FILIT-Oracle", ("S2", "S3"), joint=True),
        Variant("sft", "FILIT-SFT", ("S2",), FINE_TUNED, shares_base=True),
        ablation("no-conv", "No adaptive convolution", settings=("generator.adaptive_conv=false",)),
        ablation(
            "no-norm", "No adaptive normalisation", settings=("generator.adaptive_norm=false",)
        ),
        ablation(
            "no-transfer", "No transfer", shares_base=True, settings=("learn.transfer=false",)
        ),
        Variant("fclade", "fCLADE", ("S2",), "clade"),
        Variant("lifelong", "LifelongGAN", ("S2",), "lifelong"),
        Variant("piggyback", "PiggybackGAN", ("S2",), "piggyback"),
        oracle("spade", "SPADE-Oracle", system="spade"),
        oracle("cc-fpse", "CC-FPSE-Oracle", system="cc_fpse"),
        oracle("clade", "CLADE-Oracle", system="clade"),
        oracle("oasis", "OASIS-Oracle", system="oasis"),
    ]


def _named(name: str, config: ConfigDict) -> Variant:
    table = {variant.name: variant for variant in _table(config)}
    if match := re.fullmatch(r"([1-9][0-9]{0,8})-shot", name):
        shots = int(match[1])
        if shots > config.tasks.shots:
            raise FilitError(
                f"The variant {name} needs more than tasks.shots, {config.tasks.shots}."
            )
        return Variant(name, f"FILIT, {name}", ("S5",), shares_base=True, shots=shots)
    if name not in table:
        raise FilitError(f"There is no variant {name!r}. Choose from {', '.join(table)}, N-shot.")
    return table[name]


def _names(entries: tuple) -> list[str]:
    # ml_collections passes `--config.experiment.variants=filit,sft` on as one entry.
    return list(dict.fromkeys(re.findall(r"[^,\s]+", ",".join(map(str, entries)).lower())))


def choose_variants(config: ConfigDict) -> list[Variant]:
    """Returns the config's variants in its order, each followed by any repeats of it."""
    repeated = [_named(name, config) for name in _names(config.experiment.repeated)]
    rebased = [_named(name, config) for name in _names(config.experiment.new_bases)]
    further_seeds = range(1, config.experiment.seeds)
    chosen = []
    for variant in (_named(name, config) for name in _names(config.experiment.variants)):
        if variant.name in _FILIT_ONLY and config.generator.kind != "filit":
            raise FilitError(
                f"The variant {variant.name} needs FILIT's own networks. Use the preset small."
            )
        method_of(variant.system, variant.config(config))  # It refuses sizes that cannot work.
        if variant in repeated and variant.joint:
            raise FilitError(f"experiment.repeated: {variant.name} has no tasks to repeat.")
        chosen.append(variant)
        if variant in repeated:
            chosen += [dataclasses.replace(variant, repeat=n) for n in further_seeds]
        if variant in rebased:
            chosen += [dataclasses.replace(variant, base_repeat=n) for n in further_seeds]
    if not chosen:
        raise FilitError("experiment.variants names nothing to train.")
    return chosen
