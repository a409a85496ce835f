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
from fastapi import Body, FastAPI, Form, Query, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from PIL import Image

from filit_jax.data.classes import rows_by_name
from filit_jax.data.dataset import Dataset
from filit_jax.data.scale import resize_labels
from filit_jax.errors import FilitError
from filit_jax.model import file, packs
from filit_jax.readers.reading import read_dataset
from filit_jax.sheets import DRAWN, encode_png
from filit_jax.studio import guard
from filit_jax.studio.drawings import NAME, Drawing, read_drawings
from filit_jax.studio.session import Session
from filit_jax.studio.uploads import Upload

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

    @app.get("/api/state")
    def state() -> dict[str, Any]:
        return session.state() | {"upload_limit": guard.MAX_UPLOAD_BYTES}

    @app.get("/api/layouts")
    def layouts() -> dict[str, Drawing]:
        return session.layouts

    @app.post("/api/draw")
    def draw(drawing: Drawing, seed: Annotated[int, Query(ge=0)] = 0, stream: str = "") -> Response:
        def picture() -> Response:
            model = session.painting_model
            rows = drawing.rows(model.classes)
            # At the model's own scale. The page enlarges it.
            rows = resize_labels(rows, model.scale.shape(*rows.shape))
            return _bitmap(model.generate(rows, seed, name=NAME))

        return requests.run(stream, picture)

    @app.post("/api/picture")
    def picture(drawing: Drawing, seed: Annotated[int, Query(ge=0)] = 0) -> Response:
        model = session.painting_model
        pixels = model.generate(drawing.rows(model.classes), seed, name=NAME)
        return Response(encode_png(pixels, DRAWN), media_type="image/png")

    @app.post("/api/map")
    def save_map(drawing: Drawing) -> Response:
        archive = drawing.archive(session.painting_model.classes)
        return Response(archive, media_type="application/zip")

    @app.post("/api/open")
    def open_map(files: list[UploadFile]) -> Drawing:
        with Upload(files).reading() as path:
            return next(iter(read_drawings(path, session.painting_model, 1).values()))


def _teaching_routes(app: FastAPI, session: Session) -> None:
    # The last export that was dropped, with its files, until its classes are chosen.
    offered: dict[str, tuple[Upload, Dataset]] = {}

    @app.post("/api/photos")
    def photos(
        files: list[UploadFile], name: Annotated[str, Form()], outlines: Annotated[str, Form()]
    ) -> None:
        shots = Upload(files).outlined(outlines, name)
        session.begin(shots, {shots.classes[-1]: shots.classes[-1]})

    @app.post("/api/export")
    def export(files: list[UploadFile]) -> dict[str, Any]:
        upload = Upload(files)
        token = secrets.token_hex(8)
        with upload.reading() as path:
            shots = read_dataset(path, part="all")
        offered.clear()
        offered[token] = upload, shots
        counts = (shots.pixels > 0).sum(axis=0)
        known = rows_by_name(shots.classes, session.model.classes) >= 0
        found = zip(shots.classes, counts.tolist(), known.tolist(), strict=True)
        classes = [
            {"name": n, "photos": count, "known": k} for n, count, k in list(found)[1:] if count
        ]
        return {"token": token, "photos": len(shots), "classes": classes}

    @app.post("/api/teach")
    def teach(
        token: Annotated[str, Body()], classes: Annotated[dict[str, str], Body(min_length=1)]
    ) -> None:
        if token not in offered:
            raise FilitError("Those files are gone. Drop them in again.")
        session.begin(offered[token][1], classes, offered[token][0])
        offered.clear()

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
        return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, 400)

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
