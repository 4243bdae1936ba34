"""A FastAPI endpoint that takes an upload, and streams the search as JSON lines.

pip install fastapi python-multipart uvicorn
ASYNCTREE_MODEL=local uvicorn --app-dir cookbook web_service:app
curl -N -F image=@cookbook/chart.png -F question="Which year sold most?" localhost:8000/solve
"""

import json
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Annotated, Any

from fastapi import FastAPI, Form, HTTPException, Request, UploadFile
from fastapi.responses import StreamingResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from asynctree import (
    AsyncTreeError,
    Budget,
    Event,
    ImageError,
    LeaderEvent,
    Picture,
    ResultEvent,
    Solver,
    StepEvent,
)
from asynctree.images import load_pictures

MAX_UPLOAD = 10 * 2**20
BUDGET = Budget(requests=100, seconds=60)

log = logging.getLogger(__name__)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Solver]]:
    async with Solver(budget=BUDGET) as solver:  # one for all callers, who then share its limits
        yield {"solver": solver}


app = FastAPI(lifespan=lifespan)
app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_UPLOAD)


@app.post("/solve")
async def solve(
    request: Request,
    image: UploadFile,
    question: Annotated[str, Form(max_length=2000, pattern=r"\S")],
) -> StreamingResponse:
    try:
        # Bytes, never a caller's string: that would be read as a path on this machine.
        pictures = await load_pictures(await image.read())
    except ImageError as error:
        raise HTTPException(422, str(error)) from None
    lines = search(request.state.solver, pictures, question)
    return StreamingResponse(lines, media_type="application/x-ndjson")


async def search(solver: Solver, pictures: tuple[Picture, ...], text: str) -> AsyncIterator[str]:
    """When the caller hangs up, this generator is cancelled, and the model's requests with it."""
    try:
        async with aclosing(solver.stream(pictures, text)) as events:
            async for event in events:
                if message := describe(event):
                    yield json.dumps(message) + "\n"
    except AsyncTreeError as error:
        log.warning("%r", str(error))  # it may name your servers, so the caller does not see it
        yield json.dumps({"error": "No answer was reached."}) + "\n"


def describe(event: Event) -> dict[str, Any] | None:
    match event:
        case StepEvent(node):
            return {"step": node.text, "id": node.id, "parent": node.parent}
        case LeaderEvent(answer, confidence):
            return {"leading": answer, "confidence": confidence}
        case ResultEvent(result):
            return result.model_dump(include={"answer", "confidence", "stop_reason"})
    return None
