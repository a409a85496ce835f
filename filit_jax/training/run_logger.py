"""What a pre-training run leaves in its work directory for people to read."""

import contextlib
import time
from pathlib import Path
from typing import Any

from clu import parameter_overview
from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog

from filit_jax.data.views import Views, spread
from filit_jax.files import write_atomically, writing
from filit_jax.model.model import Model
from filit_jax.sheets import colour_labels, contact_sheet, save_png

_PREVIEWS = 6


class RunLogger:
    """Writes config.json, parameters.txt, TensorBoard events and previews/<step>.png."""

    def __init__(
        self, workdir: Path, config_json: str, model: Model, views: Views, start: int
    ) -> None:
        self._workdir = workdir
        self._views = [views[place] for place in spread(len(views), _PREVIEWS)]
        weights = {
            "shared": model.params,
            "tables": model.modulation,
            "discriminator": model.d_variables["params"],
        }
        overview = parameter_overview.get_parameter_overview(weights, include_stats=False)
        # First, since the folder is recognised by it.
        write_atomically(workdir / "config.json", config_json.encode())
        write_atomically(workdir / "parameters.txt", overview.encode())
        with writing(self._workdir):
            (workdir / "tensorboard").mkdir(exist_ok=True)
            # Not SummaryWriter, whose thread dies on a full disk and then blocks every caller.
            self._events = EventsWriter(str(workdir / "tensorboard" / "events"))
        # Steps after the checkpoint are about to be done again, so their old events are hidden.
        self._write(start + 1, session_log=SessionLog(status=SessionLog.START))

    def _write(self, step: int, **content: Any) -> None:
        with writing(self._workdir):
            self._events.write_event(Event(step=step, wall_time=time.time(), **content))
            self._events.flush()

    def scalars(self, group: str, step: int, values: dict[str, float]) -> None:
        """Records values as `<group>/<name>`."""
        for name, value in values.items():
            self._write(step, summary=summary.scalar(f"{group}/{name}", value))

    def preview(self, step: int, model: Model) -> None:
        """Draws a few training maps, just as the saved model would."""
        rows = [
            ("Label map", [colour_labels(view.labels) for view in self._views]),
            ("Photo", [view.photo for view in self._views]),
            *(
                (f"Step {step}, seed {seed}", [model.generate(v.labels, seed) for v in self._views])
                for seed in (0, 1)
            ),
        ]
        sheet = contact_sheet(rows)
        save_png(self._workdir / "previews" / f"{step:07d}.png", sheet)
        self._write(step, summary=summary.image("preview", sheet, dataformats="HWC"))

    def close(self) -> None:
        """Closes the event file."""
        with contextlib.suppress(OSError):  # Any failure to write was reported when it happened.
            self._events.close()
