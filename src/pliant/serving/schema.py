"""What the OpenAPI document says of requests and answers."""

from typing import Any

from pydantic import BaseModel, Field


class Mask(BaseModel):
    """COCO's compressed run lengths, which `pycocotools.mask.decode` reads."""

    size: tuple[int, int] = Field(description="The image's height and width")
    counts: str


class Detection(BaseModel):
    label: str
    box: tuple[float, float, float, float] = Field(description="x1, y1, x2, y2 in the upright image")
    confidence: float
    score: float = Field(description="The confidence as log-odds")
    component: int
    mirrored: bool
    deformation: int
    angle: float = Field(description="Degrees anticlockwise")
    mask_area: int | None = None
    mask: Mask | None = None
    points: list[tuple[float, float] | None] | None = None


class Answer(BaseModel):
    """A line of `pliant detect --json`."""

    image: str
    width: int
    height: int
    detections: list[Detection]
    drawing: str | None = Field(None, description="A JPEG as a data URL, if asked for")


class Status(BaseModel):
    status: str
    classes: list[str]


class Refusal(BaseModel):
    detail: str


_FILE = {"type": "string", "format": "binary"}
UPLOAD = {
    "requestBody": {
        "required": True,
        "content": {
            "application/octet-stream": {"schema": _FILE},
            "multipart/form-data": {"schema": {"type": "object", "properties": {"image": _FILE}}},
        },
    }
}
RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"model": Answer},
    400: {"model": Refusal, "description": "No image that can be read, or an unusable option"},
    408: {"model": Refusal, "description": "The upload took too long"},
    413: {"model": Refusal, "description": "The upload is too large"},
    503: {"model": Refusal, "description": "The queue is full"},
}
