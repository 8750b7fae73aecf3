"""The review page's routes. A clip is asked for by its row in the run, so no request can name a file."""

from typing import Annotated, Any

from fastapi import Body, FastAPI, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from solomix.corpus.decisions import Answer, Stretch
from solomix.curation.precision import offer
from solomix.pages.server import make_app, page_response
from solomix.reviewing.clips import PLAYED_RATE_HZ, brief, details, part_media
from solomix.reviewing.session import MIN_SEGMENT_S, Order, Review, Shown

MAX_CLASSES_LISTED = 1000  # in a flat folder, every file is a class


class Segment(BaseModel):
    start_s: float
    end_s: float
    label: Annotated[str | None, Field(max_length=500)] = None


class Decided(BaseModel):
    clip_id: str
    digest: str | None
    verdict: Answer | None
    segments: list[Segment] | None = None
    in_sample: bool = False
    revision: int | None = None


def review_app(review: Review) -> FastAPI:
    app = make_app("solomix.reviewing")
    classes = review.clips.group_by("label").len().sort("len", "label", descending=[True, False])
    listed = classes.head(MAX_CLASSES_LISTED).sort("label", nulls_last=True).rows()

    @app.get("/")
    def page(request: Request) -> Response:
        values = {"name": review.folder.name, "classes": listed, "min_segment_s": MIN_SEGMENT_S}
        return page_response(request, "reviewing/page.html", rate_hz=PLAYED_RATE_HZ, **values)

    @app.get("/api/queue")
    def queue(
        order: Order = "uncertain",
        label: str | None = None,
        verdict: Answer | None = None,
        shown: Shown = "unreviewed",
    ) -> Response:
        return JSONResponse(review.queue(order, label, verdict, shown))

    @app.get("/api/briefs")
    def briefs(row: Annotated[list[int], Query(max_length=200)]) -> list[dict[str, Any]]:
        return [brief(review, each) for each in row]

    @app.get("/api/clips/{row}")
    def clip(row: int) -> dict[str, Any]:
        return details(review, row)

    @app.get("/api/clips/{row}/{part}")
    def media(row: int, part: int) -> Response:
        """The samples and then the picture, in one reply so that the file is decoded once."""
        samples, jpeg = part_media(review, row, part)
        headers = {"Samples": str(len(samples))}
        return Response(samples.tobytes() + jpeg, 200, headers, "application/octet-stream")

    @app.post("/api/decisions")
    def decide(made: Decided) -> dict[str, Any]:
        segments = None if made.segments is None else [Stretch(**dict(each)) for each in made.segments]
        row = review.decide(made.clip_id, made.digest, made.verdict, segments, made.in_sample, made.revision)
        return details(review, row)

    @app.post("/api/undo")
    def undo(clip_id: Annotated[str | None, Body(embed=True)] = None) -> dict[str, Any] | None:
        return None if (row := review.undo(clip_id)) is None else details(review, row)

    @app.get("/api/progress")
    def progress(goal: Annotated[float, Query(gt=0, le=1)] = 0.9) -> dict[str, Any]:
        decisions = review.decisions
        curve = review.sample.curve(decisions)
        offered = offer(curve, goal)
        return {
            "clips": review.clips.height,
            "counts": review.counts(),
            "threshold": review.threshold,
            "kept": review.sample.kept.height,
            "waiting": review.sample.waiting(decisions),
            "curve": [each._asdict() for each in curve],
            "offer": offered and offered.estimate._asdict() | {"is_assured": offered.is_assured},
        }

    return app
