"""The routes."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, cast

import anyio
from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.responses import HTMLResponse, Response

import pliant
from pliant.batch.formats import as_record
from pliant.batch.searching import Result
from pliant.detection.detector import Detector, check_detector, choose_classes
from pliant.detection.options import check_detect_options
from pliant.errors import PliantError
from pliant.execution.parallel import thread_count
from pliant.io.images import ImageLike
from pliant.report.drawing import draw
from pliant.report.html import data_url
from pliant.serving import schema
from pliant.serving.uploads import Upload, read_upload

MAX_UPLOAD_MB = 32
MAX_QUEUE = 32
_MAX_DRAWN_SIDE = 1600


def create_app(
    detector: Detector,
    *,
    jobs: int | None = None,
    max_upload_mb: float = MAX_UPLOAD_MB,
    max_queue: int = MAX_QUEUE,
    **detect_options: Any,
) -> FastAPI:
    """An ASGI application that searches `jobs` images at a time, while up to `max_queue` more wait."""
    check_detector(detector)
    check_detect_options(detect_options)
    served = choose_classes(detect_options.get("classes"), detector.classes, "the model")
    threads, admitted = thread_count(jobs), 0
    searching = anyio.CapacityLimiter(threads)
    page = files(__package__).joinpath("page.html").read_text("utf-8")
    # FastAPI's own documentation pages load scripts from other hosts.
    app = FastAPI(title="pliant", version=pliant.__version__, docs_url=None, redoc_url=None)

    def answer(upload: Upload, options: dict[str, Any], drawing: bool) -> str:
        image = cast(ImageLike, upload)
        # A lone request has all the threads; otherwise each takes whole images.
        found = detector.detect(image, **options, jobs=threads if admitted == 1 else 1)
        record = as_record(Result(Path(), found)) | {"image": upload.name}
        if drawing:
            picture = draw(image, found, classes=detector.classes)
            picture.thumbnail((_MAX_DRAWN_SIDE, _MAX_DRAWN_SIDE))
            record["drawing"] = data_url(picture, "jpeg")
        return json.dumps(record)

    @app.post("/detect", responses=schema.RESPONSES, openapi_extra=schema.UPLOAD)
    async def detect(
        request: Request,
        min_confidence: Annotated[float | None, Query(ge=0, le=1)] = None,
        classes: Annotated[list[str] | None, Query(description="Repeat it for each class")] = None,
        drawing: Annotated[bool, Query(description="Also return the picture with its boxes")] = False,
    ) -> Response:
        """Find objects in the image that is the body, or the one file of a form."""
        nonlocal admitted
        if admitted >= threads + max_queue:
            raise HTTPException(503, f"the queue of {max_queue} is full", {"Retry-After": "1"})
        admitted += 1
        try:
            options = detect_options | {"classes": choose_classes(classes, served, "the server")}
            if min_confidence is not None:
                options["min_confidence"] = min_confidence
            upload = await read_upload(request, int(max_upload_mb * 2**20))
            text = await anyio.to_thread.run_sync(answer, upload, options, drawing, limiter=searching)
            return Response(text, media_type="application/json")
        except PliantError as error:
            raise HTTPException(400, str(error)) from None
        finally:
            admitted -= 1

    @app.get("/health")
    async def health() -> schema.Status:
        """It answers at once, however full the queue."""
        return schema.Status(status="ok", classes=served)

    @app.get("/", include_in_schema=False)
    async def home() -> HTMLResponse:
        return HTMLResponse(page)

    return app
