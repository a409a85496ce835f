"""The studio's routes, and serving them on loopback."""

import collections
import contextlib
import io
import secrets
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import uvicorn
from fastapi import Body, FastAPI, Form, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from PIL import Image

from filit_jax.data.classes import rows_by_name
from filit_jax.data.dataset import Dataset
from filit_jax.data.scale import resize_labels
from filit_jax.errors import FilitError
from filit_jax.model import file, packs
from filit_jax.readers.images import IMAGE_SUFFIXES
from filit_jax.studio import guard, saved_files
from filit_jax.studio.advice import for_page
from filit_jax.studio.backdrops import Backdrops, UnknownBackdrop
from filit_jax.studio.drawings import LARGEST_SEED, NAME, Drawing, Work
from filit_jax.studio.session import Session
from filit_jax.studio.uploads import MOST_PHOTOS, Upload
from filit_jax.synthesis.photos import draw_onto

_VIEW_SIDE = 2560
_LIMITS = {
    "bytes": guard.MAX_UPLOAD_BYTES,
    "files": guard.MAX_UPLOAD_FILES,
    "photos": MOST_PHOTOS,
    "seed": LARGEST_SEED,
    "photo_suffixes": sorted(IMAGE_SUFFIXES),
}
_STREAMS = 64


class DrawQueue:
    """Runs one drawing request at a time, and skips any whose stream has a newer one waiting."""

    def __init__(self) -> None:
        self._drawing = threading.Lock()
        self._bookkeeping = threading.Lock()
        self._newest: collections.OrderedDict[str, object] = collections.OrderedDict()

    def run(self, stream: str, draw: Callable[[], Response]) -> Response:
        """Returns what `draw` does, or 204 if it is no longer wanted."""
        with self._bookkeeping:
            self._newest[stream] = ticket = object()
            self._newest.move_to_end(stream)
            if len(self._newest) > _STREAMS:
                self._newest.popitem(last=False)
        with self._drawing:
            stale = stream and self._newest.get(stream) is not ticket
            return Response(status_code=204) if stale else draw()


def _bitmap(picture: np.ndarray) -> Response:
    # On loopback, compressing a picture takes longer than sending it.
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "BMP")
    return Response(buffer.getvalue(), media_type="image/bmp")


def _download(save: Callable[[Any, Path], None], content: Any) -> Response:
    with tempfile.TemporaryDirectory() as folder:
        save(content, path := Path(folder, "file"))
        return Response(path.read_bytes(), media_type="application/octet-stream")


def _painting_routes(app: FastAPI, session: Session) -> None:
    requests = DrawQueue()
    backdrops = Backdrops(session.config.perceptual.weights)

    @app.get("/api/state")
    def state() -> dict[str, Any]:
        return session.state() | {"limits": _LIMITS}

    @app.get("/api/layouts")
    def layouts() -> dict[str, Drawing]:
        return session.layouts

    def generate(work: Work, full_size: bool) -> np.ndarray:
        model = session.painting_model
        rows = work.rows(model.classes)
        colours = work.colours_for(model)
        if work.photo:
            backdrop = backdrops[work.photo]
            photo = backdrop.photo if full_size else backdrop.small
            return draw_onto(
                model, photo, backdrop.labels, rows, work.seed, name=NAME, colours=colours
            )
        if not full_size:  # The page enlarges it.
            rows = resize_labels(rows, model.scale.shape(*rows.shape))
        return model.generate(rows, work.seed, name=NAME, colours=colours)

    @app.post("/api/draw")
    def draw(work: Work, stream: str = "") -> Response:
        return requests.run(stream, lambda: _bitmap(generate(work, full_size=False)))

    @app.post("/api/picture")
    def picture(work: Work) -> Response:
        content = saved_files.picture_png(generate(work, full_size=True), work)
        return Response(content, media_type="image/png")

    @app.post("/api/map")
    def save_map(work: Work) -> Response:
        archive = saved_files.map_zip(work, session.painting_model.classes)
        return Response(archive, media_type="application/zip")

    @app.post("/api/open")
    def open_map(files: list[UploadFile]) -> dict[str, Any]:
        with Upload(files).reading() as path:
            drawing, settings = saved_files.open_map(path)
        return {"drawing": drawing, "settings": settings}

    @app.post("/api/backdrop")
    def open_photo(files: list[UploadFile]) -> dict[str, Any]:
        model = session.model
        backdrop = backdrops.open(model, Upload(files).photo())
        height, width = backdrop.small.shape[:2]
        regions = Drawing.of(resize_labels(backdrop.labels, (height, width)), model.classes)
        return {"id": backdrop.id, "regions": regions}

    @app.post("/api/view")
    def view(files: list[UploadFile]) -> Response:
        # Browsers open no HEIC, and do not turn every format as the readers do.
        buffer = io.BytesIO()
        Image.fromarray(Upload(files).shrunk_photo(_VIEW_SIDE)).save(buffer, "JPEG", quality=92)
        return Response(buffer.getvalue(), media_type="image/jpeg")


def _teaching_routes(app: FastAPI, session: Session) -> None:
    # The last export that was dropped, with its files, until its classes are chosen.
    offered: dict[str, tuple[Upload, Dataset]] = {}

    @app.post("/api/photos")
    def photos(
        files: list[UploadFile], name: Annotated[str, Form()], outlines: Annotated[str, Form()]
    ) -> str:
        shots = Upload(files).outlined(outlines, name)
        return session.begin(shots, {shots.classes[-1]: shots.classes[-1]})

    @app.post("/api/export")
    def export(files: list[UploadFile]) -> dict[str, Any]:
        upload = Upload(files)
        token = secrets.token_hex(8)
        shots, warnings = upload.export()
        offered.clear()
        offered[token] = upload, shots
        counts = (shots.pixels > 0).sum(axis=0)
        known = rows_by_name(shots.classes, session.model.classes) >= 0
        found = zip(shots.classes, counts.tolist(), known.tolist(), strict=True)
        classes = [
            {"name": n, "photos": count, "known": k} for n, count, k in list(found)[1:] if count
        ]
        notes = [for_page(warning) for warning in warnings]
        return {"token": token, "photos": len(shots), "classes": classes, "warnings": notes}

    @app.post("/api/teach")
    def teach(
        token: Annotated[str, Body()], classes: Annotated[dict[str, str], Body(min_length=1)]
    ) -> str:
        if token not in offered:
            raise FilitError("Those files are gone. Drop them in again.")
        upload, shots = offered[token]
        lesson = session.begin(shots, classes, upload)
        offered.clear()
        return lesson

    @app.post("/api/cancel")
    def cancel() -> None:
        session.cancel()

    @app.get("/api/preview")
    def preview() -> Response:
        lesson = session.lesson
        model, example = (lesson.model, lesson.example) if lesson else (None, None)
        if model is None or example is None:
            return Response(status_code=204)
        return _bitmap(np.concatenate([example.photo, model.generate(example.labels)], 1))


def _sharing_routes(app: FastAPI, session: Session) -> None:
    @app.get("/api/model")
    def model() -> Response:
        return _download(file.save, session.model)

    @app.get("/api/pack")
    def pack(name: str) -> Response:
        return _download(packs.save_pack, packs.pack(session.model, [name]))

    @app.post("/api/add")
    def add(files: list[UploadFile]) -> list[str]:
        upload = Upload(files[:1])
        with upload.reading():
            loaded = packs.load_pack(upload.folder / upload.names[0])
        session.add(loaded)
        return loaded.classes

    @app.post("/api/forget")
    def forget(name: Annotated[str, Body(embed=True)]) -> list[str]:
        return session.forget(name)


def make_app(session: Session) -> FastAPI:
    """Returns the page and its routes. A FilitError becomes a 400 with its message as "detail"."""

    def explained(request: Request, error: Exception) -> Response:
        if isinstance(error, RequestValidationError):  # FastAPI's would echo the whole input.
            first = error.errors()[0]
            return JSONResponse({"detail": f"{first['loc'][-1]}: {first['msg']}."}, 422)
        status = 410 if isinstance(error, UnknownBackdrop) else 400
        return JSONResponse({"detail": for_page(error)}, status)

    app = FastAPI(openapi_url=None)
    for kind in (FilitError, RequestValidationError):
        app.add_exception_handler(kind, explained)
    app.middleware("http")(guard.guard)
    for add_routes in (_painting_routes, _teaching_routes, _sharing_routes):
        add_routes(app, session)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


@contextlib.contextmanager
def serving(session: Session, port: int) -> Iterator[str]:
    """Serves the studio from a thread, and yields its address."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise FilitError(f"Port {port} cannot be used: {error.strerror}. Try --port 0.") from error
    # Otherwise a response's body waits 40 ms for the browser to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    options = uvicorn.Config(make_app(session), log_config=None, timeout_graceful_shutdown=2)
    server = uvicorn.Server(options)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with listener:
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            session.close()
            thread.join()
