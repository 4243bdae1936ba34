"""An inspect-ai task: read the value of one bar. `benchmarks.serve_clients` runs it."""

from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser, ContentImage, ContentText
from inspect_ai.scorer import match


@task
def bars(folder: str, question: str):
    """Each file in `folder` is named after its value."""

    def sample(path):
        content = [ContentImage(image=str(path)), ContentText(text=question)]
        return Sample([ChatMessageUser(content=content)], target=path.stem)

    charts = sorted(Path(folder).glob("*.png"))
    return Task(list(map(sample, charts)), scorer=match("exact", numeric=True))
