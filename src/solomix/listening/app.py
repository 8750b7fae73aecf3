"""What voters can reach. A sound is known to them only by their own code, its position and its side."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi import Path as InAddress
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from solomix.errors import SolomixError
from solomix.listening.study import Refusal, Study
from solomix.messages import log
from solomix.pages.players import read_to_play, spectrogram_jpeg
from solomix.pages.server import make_app, page_response

Position = Annotated[int, InAddress(ge=1, le=10**9)]
Side = Annotated[int, InAddress(ge=0, le=2)]  # the original, option 1 or option 2
Choice = Literal["1", "2", "tie"]
NO_SUCH_ITEM = "This test has no such voter or item. Load the page again."


class Joining(BaseModel):
    code: str = Field(pattern=r"^[A-Z0-9]{12}$")
    name: str | None = Field(None, max_length=60)
    is_simulated: bool = True  # only the page, in a browser that no program drives, says otherwise


class Vote(BaseModel):
    choice: Choice
    replaces: Choice | None = None
    seconds: float | None = Field(None, ge=0, allow_inf_nan=False)


def study_app(study: Study) -> FastAPI:
    app, study_id = make_app("solomix.listening"), study.settings()["id"]

    @app.exception_handler(SolomixError)
    @app.exception_handler(OSError)
    def unexplained(request: Request, error: Exception) -> Response:
        if isinstance(error, Refusal):
            return JSONResponse({"error": str(error)}, 409)
        log.error(f"Error: {error}")  # its paths could name a system, so only the organiser reads it
        return JSONResponse({"error": "The server cannot use the test's files. Tell the organiser."}, 503)

    @app.get("/")
    def home(request: Request) -> Response:
        return page_response(request, "listening/page.html", study_id=study_id, num_items=study.num_items())

    @app.post("/api/voters")
    def join(joining: Joining) -> dict[str, Any]:
        voter = study.join(joining.code, joining.name, joining.is_simulated)
        return {"name": voter["voter"], "items": study.ballot(joining.code)}

    @app.post("/api/voters/{code}/{position}")
    def vote(code: str, position: Position, vote: Vote) -> dict[str, Any]:
        if not study.vote(code, position, vote.choice, vote.seconds, vote.replaces):
            raise HTTPException(404, NO_SUCH_ITEM)
        # All of them, since another tab may have voted too.
        return {"choices": [trial["choice"] for trial in study.ballot(code)]}

    def files(code: str, position: int) -> tuple[Path, ...]:
        if not (found := study.sound_files(code, position)):
            raise HTTPException(404, NO_SUCH_ITEM)
        return found

    # Bytes, not a FileResponse, whose date and tag would tell A's files from B's.
    @app.get("/api/voters/{code}/{position}/{side}.wav")
    def sound(code: str, position: Position, side: Side) -> Response:
        return Response(files(code, position)[side].read_bytes(), media_type="audio/wav")

    @app.get("/api/voters/{code}/{position}/{side}.jpg")
    def picture(code: str, position: Position, side: Side) -> Response:
        found = files(code, position)
        return Response(pictures(frozenset(found))[found[side]], media_type="image/jpeg")

    pictures = lru_cache(maxsize=300)(_pictures_of_one_size)
    return app


def _pictures_of_one_size(files: frozenset[Path]) -> dict[Path, bytes]:
    """A smoother output makes a smaller JPEG, so all are padded. Decoders stop at the end marker."""
    made = {path: spectrogram_jpeg(*read_to_play(path)) for path in files}
    return {path: jpeg.ljust(max(map(len, made.values())), b"\0") for path, jpeg in made.items()}
