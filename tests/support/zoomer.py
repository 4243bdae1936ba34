"""A scripted model that is wrong until it has seen a crop of the red square, on three APIs."""

import base64
import io
import json
import math
import re

from PIL import Image, ImageChops

from .server import Raw

SQUARE = (2100, 200, 2300, 400)
WRONG = "The label is small, but at this size I would read it as a 3. <answer>3</answer>"
RIGHT = "Close up, the label in the red square is plainly an 8. <answer>8</answer>"


def page():
    """Larger than some families see, with the square far from the diagonal."""
    image = Image.new("RGB", (2800, 2000), "white")
    image.paste("red", SQUARE)
    return image


def pixels(box, size):
    return box


def thousandths(box, size, scale=1000):
    return [round(scale * value / size[index % 2]) for index, value in enumerate(box)]


def to_999(box, size):
    return thousandths(box, size, 999)


def percent(box, size):
    return thousandths(box, size, 100)


def y_first(box, size):
    left, top, right, bottom = thousandths(box, size)
    return [top, left, bottom, right]


def images(seen):
    found = re.findall(rb'(?:base64,|"data":")(iVBOR[\w+/=]+|/9j/[\w+/=]+)', seen.raw)
    return [Image.open(io.BytesIO(base64.b64decode(one))).convert("RGB") for one in found]


def red_box(image):
    red, green, _ = image.split()
    return ImageChops.subtract(red, green).point(lambda value: 255 * (value > 127)).getbbox()


def shows_the_square(image):
    left, top, right, bottom = red_box(image) or (0, 0, 0, 0)
    return (right - left) * (bottom - top) > 0.8 * image.width * image.height


def zoomer(convention, patches=math.inf):
    """It points at the square in `convention`, after its service has cut the image to `patches`."""

    def script(seen):
        whole, *crops = images(seen)
        if crops or b"crop" not in seen.raw:
            return reply(seen, RIGHT if crops and shows_the_square(crops[-1]) else WRONG)
        while math.ceil(whole.width / 28) * math.ceil(whole.height / 28) > patches:
            whole = whole.resize((whole.width * 9 // 10, whole.height * 9 // 10))
        arguments = {"box": list(convention(red_box(whole), whole.size))}
        if "tools" in seen.body:
            return reply(seen, "", [("crop", json.dumps(arguments))])
        return reply(seen, f"Let me look. {json.dumps({'tool': 'crop', **arguments})}")

    return script


def reply(seen, text, calls=()):
    """A reply with signed thinking, and a native call for each name and its JSON arguments."""
    write = {"messages": _message, "responses": _response, "completions": _chat}
    calls = [(f"call_{seen.number}_{index}", *call) for index, call in enumerate(calls)]
    return Raw(200, write[seen.path.rpartition("/")[2]](seen, text, calls))


def _message(seen, text, calls):
    content = [
        {"type": "thinking", "thinking": "Hm.", "signature": f"signed-{seen.number}"},
        {"type": "redacted_thinking", "data": "hidden"},
        {"type": "text", "text": text},
        *({"type": "tool_use", "id": i, "name": n, "input": json.loads(a)} for i, n, a in calls),
    ]
    usage = {"input_tokens": 300, "output_tokens": 20}
    return {"content": content, "stop_reason": "tool_use" if calls else "end_turn", "usage": usage}


def _response(seen, text, calls):
    thought = {"id": "rs_1", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]}
    output = [{"type": "reasoning", **thought, "encrypted_content": f"signed-{seen.number}"}]
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        fields = {"id": "msg_1", "role": "assistant", "status": "completed", "content": content}
        output.append({"type": "message", **fields})
    output += [
        {"type": "function_call", "call_id": i, "name": n, "arguments": a} for i, n, a in calls
    ]
    usage = {"input_tokens": 300, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 7}}
    return {"object": "response", "status": "completed", "output": output, "usage": usage}


def _chat(seen, text, calls):
    signed = {"extra_content": {"google": {"thought_signature": f"signed-{seen.number}"}}}
    tool_calls = [
        {"id": i, "type": "function", "function": {"name": n, "arguments": a}, **signed}
        for i, n, a in calls
    ]
    choice = {
        "message": {"role": "assistant", "content": text or None, "tool_calls": tool_calls},
        "finish_reason": "tool_calls" if calls else "stop",
    }
    return {"choices": [choice] * seen.n, "usage": {"prompt_tokens": 300, "completion_tokens": 20}}
