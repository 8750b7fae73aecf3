"""The review page's routes. A clip is asked for by its row in the run, so no request can name a file."""

import hashlib
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from solomix.corpus.decisions import Answer, Stretch
from solomix.curation.precision import offer
from solomix.pages.players import sound_bytes, spectrogram_jpeg
from solomix.pages.server import make_app, page_response
from solomix.reviewing.clips import MAX_VIEW_S, brief, details, sound_in_view
from solomix.reviewing.queues import Filters, classes_of, flags_of, queue_of
from solomix.reviewing.session import MIN_SEGMENT_S, Review


class Segment(BaseModel):
    start_s: float
    end_s: float
    label: Annotated[str | None, Field(max_length=500)] = None
    model_labelled: bool = False


class Save(BaseModel):
    """See `Review.saving`. By default, a save is for a clip that nobody has decided on."""

    clip_id: str
    revision: str = ""
    save_id: Annotated[str | None, Field(min_length=1, max_length=100)] = None


class Decided(Save):
    digest: str | None
    verdict: Answer | None
    segments: list[Segment] | None = None
    in_sample: bool = False
    keep: bool | None = None
    label: Annotated[str | None, Field(max_length=500)] = None


def review_app(review: Review) -> FastAPI:
    app, classes = make_app("solomix.reviewing"), classes_of(review)
    # The browser keeps unsaved answers under this name.
    run_id = hashlib.sha256(f"{review.folder}|{review.sample.name}".encode(errors="replace")).hexdigest()[:16]

    @app.get("/")
    def page(request: Request) -> Response:
        limits = {"min_segment_s": MIN_SEGMENT_S, "max_view_s": MAX_VIEW_S}
        values = {"name": review.folder.name, "classes": classes, "flags": flags_of(review), "run_id": run_id}
        return page_response(request, "reviewing/page.html", **values, **limits)

    @app.get("/api/queue")
    def queue(filters: Annotated[Filters, Depends()], clip: str | None = None) -> Response:
        return JSONResponse(queue_of(review, filters, clip)._asdict())

    @app.get("/api/briefs")
    def briefs(row: Annotated[list[int], Query(max_length=200)]) -> list[dict[str, Any]]:
        return [brief(review, each) for each in row]

    @app.get("/api/clips/{row}")
    def clip(row: int) -> Response:
        return JSONResponse(details(review, row))

    @app.get("/api/clips/{row}/view.wav")
    def sound(row: int, from_s: float, to_s: float) -> Response:
        return Response(sound_bytes(*sound_in_view(review, row, from_s, to_s), "WAV"), media_type="audio/wav")

    @app.get("/api/clips/{row}/view.jpg")
    def picture(row: int, from_s: float, to_s: float) -> Response:
        return Response(spectrogram_jpeg(*sound_in_view(review, row, from_s, to_s)), media_type="image/jpeg")

    @app.post("/api/decisions")
    def decide(made: Decided) -> Response:
        segments = None if made.segments is None else [Stretch(**dict(each)) for each in made.segments]
        with review.saving(made.clip_id, made.revision, made.save_id) as is_new:
            if is_new:
                review.decide(
                    made.clip_id, made.digest, made.verdict, segments, made.in_sample, made.keep, made.label
                )
        return clip(review.rows[made.clip_id])

    @app.post("/api/undo")
    def undo(save: Save) -> Response:
        with review.saving(save.clip_id, save.revision, save.save_id) as is_new:
            if is_new:
                review.undo(save.clip_id)
        return clip(review.rows[save.clip_id])

    @app.get("/api/latest")
    def latest() -> int | None:
        return review.rows.get(review.latest() or "")

    @app.get("/api/progress")
    def progress(goal: Annotated[float, Query(gt=0, le=1)] = 0.9) -> dict[str, Any]:
        decisions = review.decisions
        curve, skipped = review.sample.curve(decisions), review.sample.skipped(decisions)
        offered = offer(curve, goal)
        return {
            "clips": review.clips.height,
            "counts": review.counts(),
            "threshold": review.threshold,
            "kept": review.sample.kept.height,
            "skipped": skipped and skipped._asdict(),
            "curve": [each._asdict() for each in curve],
            "offer": offered and offered.estimate._asdict() | {"is_assured": offered.is_assured},
        }

    return app
