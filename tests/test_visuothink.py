from asynctree import solve
from asynctree.testing import FakeProvider

CROP = 'I will look closer. {"tool": "crop", "box": [50, 0, 75, 100]}'


async def test_a_tool_image_goes_back_to_the_model(chart):
    model = FakeProvider(lambda r: CROP if len(r.messages) == 1 else "The answer is 58.")
    result = await solve(chart, "How many in 2021?", model=model, strategy="visuothink")
    assert result.answer == "58"
    assert [step.kind for step in result.steps] == ["action", "chain"]
    assert [picture.size for picture in model.requests[-1].pictures] == [(640, 440), (372, 1024)]
