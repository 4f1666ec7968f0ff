"""The image in a request, within the limits on its size and time."""

import io

import anyio
from fastapi import HTTPException, Request
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect
from starlette.types import Message

UPLOAD_SECONDS = 60


class Upload(io.BytesIO):
    def __init__(self, content: bytes, name: str) -> None:
        super().__init__(content)
        self.name = name

    def __str__(self) -> str:
        return self.name


async def read_upload(request: Request, max_bytes: int) -> Upload:
    """The body itself, or the one file of a form."""
    too_large = HTTPException(413, f"the upload is over the limit of {max_bytes / 2**20:g} MB")
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > max_bytes:
            raise too_large
        return message

    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    limited = Request(request.scope, receive)
    try:
        with anyio.fail_after(UPLOAD_SECONDS):
            if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                return Upload(await limited.body(), "upload")
            async with limited.form(max_files=1) as form:
                for name, value in form.multi_items():
                    if not isinstance(value, UploadFile):
                        raise HTTPException(400, f"{name!r} is no file; options go in the address, after ?")
                for value in form.values():
                    assert isinstance(value, UploadFile)
                    return Upload(await value.read(), value.filename or "upload")
    except TimeoutError:
        raise HTTPException(408, f"the upload took more than {UPLOAD_SECONDS} s") from None
    except FormParserError as error:
        raise HTTPException(400, f"the form cannot be read: {error}") from None
    except ClientDisconnect:
        raise HTTPException(400, "the upload was broken off") from None
    raise HTTPException(400, "the form holds no file")
