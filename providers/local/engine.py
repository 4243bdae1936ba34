"""Load a model, turn requests into tokens, and generate a batch of them together."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.utils.logging import set_tqdm_hook

from asynctree import Picture, ProviderError, Reply, Request

from .cpu import speed_up
from .job import SMOLVLM_EDGE, Job, LocalOptions
from .prefix import Prefix, Token
from .sampling import Draft, PlainSampler


class Engine:
    def __init__(self, name: str, options: LocalOptions) -> None:
        source = str(Path(name).expanduser()) if name.startswith("~") else name
        self.processor: Any = AutoProcessor.from_pretrained(source)
        images = self.processor.image_processor
        tiled = type(images).__name__.startswith(("Idefics3", "SmolVLM"))
        # The default of 2048 triples the time for a chart and reads it hardly better.
        edge = options.longest_edge or (tiled and min(images.size["longest_edge"], SMOLVLM_EDGE))
        if edge:
            images.size["longest_edge"] = edge
        accelerator = options.device or torch.accelerator.current_accelerator(check_available=True)
        device = torch.device(accelerator or "cpu")
        dtype = getattr(torch, options.dtype) if options.dtype else _best_dtype(device)
        with _bars_on_a_terminal_only():
            model: Any = AutoModelForImageTextToText.from_pretrained(source, dtype=dtype)
        self.model = model.to(device).eval()
        if tiled and (device.type, dtype) == ("cpu", torch.bfloat16):
            speed_up(self.model)
        self.tokenizer = self.processor.tokenizer
        ends = self.model.generation_config.eos_token_id
        self._ends = {*(ends if isinstance(ends, list) else [ends]), self.tokenizer.eos_token_id}
        text_config = self.model.config.get_text_config()
        self._context = getattr(text_config, "max_position_embeddings", None)
        self._max_bytes = options.cache_mb * 2**20
        self._reuse = options.reuse
        self._prefixes: OrderedDict[tuple[Any, ...], Prefix] = OrderedDict()

    @torch.inference_mode()
    def run(self, jobs: Sequence[Job]) -> None:
        """Finish jobs that have the same images."""
        groups: dict[Prefix, list[tuple[Job, list[int]]]] = defaultdict(list)
        try:
            for job in jobs:
                try:
                    if found := self._prefix_of(job.request):
                        groups[found[0]].append((job, found[1]))
                    else:
                        self._generate_plainly(job)
                except ProviderError as error:
                    job.finish(error)
            for prefix, members in groups.items():
                self._generate(prefix, members)
        except BaseException:
            self._prefixes.clear()  # a pass that broke off leaves tokens without their state
            raise
        self._trim()

    def inputs(self, request: Request) -> Any:
        """The model's whole input, images included."""
        images = [picture.open() for picture in request.pictures]
        text = self._text(request)
        inputs = self.processor(
            text=text, images=images or None, return_tensors="pt", **self._special_tokens(text)
        )
        self._check_length(inputs["input_ids"].shape[1])
        return inputs.to(self.model.device, self.model.dtype)

    def _text(self, request: Request) -> str:
        chat = []
        for message in request.messages:
            content = [self._content(part) for part in message.parts]
            chat.append({"role": message.role, "content": content})
        text: str = self.processor.apply_chat_template(chat, add_generation_prompt=True)
        if request.prefill and not text[-1].isspace():
            text += " "
        return text + request.prefill

    def _content(self, part: str | Picture) -> dict[str, str]:
        if not isinstance(part, str):
            return {"type": "image"}
        # Text such as "<image>" must not be read as a control token.
        for token in self.tokenizer.all_special_tokens:
            part = part.replace(token, f"{token[0]} {token[1:]}")
        return {"type": "text", "text": part}

    def _special_tokens(self, text: str) -> dict[str, bool]:
        start = self.tokenizer.bos_token
        return {"add_special_tokens": not (start and text.startswith(start))}

    def _prefix_of(self, request: Request) -> tuple[Prefix, list[int]] | None:
        """The encoded start of this prompt, through its last image, and the tokens after it."""
        if not self._reuse:
            return None
        text = self._text(request)
        plain: list[int] = self.tokenizer(text, **self._special_tokens(text))["input_ids"]
        images = tuple(picture.key for picture in request.pictures)
        key = next((k for k in self._prefixes if k[0] == images and _starts(plain, k[1])), None)
        if key is None:
            inputs = self.inputs(request)
            # The processor expands each image's placeholder. What follows the last is unchanged.
            tail = self._text_after_images(inputs["input_ids"][0].tolist(), plain)
            prefix = Prefix.encode(self.model, inputs, tail) if tail else None
            if prefix is None:
                self._reuse = False
                return None
            key = images, tuple(plain[:-tail])
            self._prefixes[key] = prefix
        self._prefixes.move_to_end(key)
        self._check_length(self._prefixes[key].head + len(plain) - len(key[1]))
        return self._prefixes[key], plain[len(key[1]) :]

    def _text_after_images(self, full: list[int], plain: list[int]) -> int:
        image = getattr(self.model.config, "image_token_id", None)
        pairs = enumerate(zip(reversed(full), reversed(plain[1:]), strict=False))
        for count, (expanded, unexpanded) in pairs:
            if expanded != unexpanded or expanded == image:
                return count
        return len(plain) - 1

    def _generate(self, prefix: Prefix, members: list[tuple[Job, list[int]]]) -> None:
        prompts = [prefix.extend(prefix.root, tail) for _, tail in members]
        running = []
        tips: dict[Draft, Token] = {}  # the last token of each unfinished draft
        for (job, _), end in zip(members, prompts, strict=True):
            drafts = self._drafts(job.request)
            running.append((job, drafts, prefix.head + end.depth, prefix.known(end)))
            tips |= dict.fromkeys(drafts, end)
        with prefix.batch(self.model, prompts) as batch:
            while tips:
                logits = batch.logits(list(dict.fromkeys(tips.values())))
                for draft, tip in tips.items():
                    draft.choose(logits[tip])
                previous, tips = tips, {}
                for job, drafts, input_tokens, cached in running:
                    if job.future.done():
                        continue
                    unfinished = [draft for draft in drafts if not draft.finish]
                    for draft in unfinished:
                        tips[draft] = prefix.extend(previous[draft], draft.tokens[-1:])
                    if not unfinished:
                        job.finish(_reply(drafts, input_tokens, cached))

    def _generate_plainly(self, job: Job) -> None:
        """For models whose state is more than keys and values for each token."""
        if job.future.done():
            return
        inputs, drafts = self.inputs(job.request), self._drafts(job.request)
        sampler = PlainSampler(drafts, job.future.done)
        self.model.generate(
            **inputs,
            max_new_tokens=job.request.max_tokens,
            num_return_sequences=len(drafts),
            do_sample=True,  # from the one token that the sampler leaves
            repetition_penalty=1.0,
            logits_processor=[sampler],
            stopping_criteria=[sampler.finished],
        )
        job.finish(_reply(drafts, inputs["input_ids"].shape[1], 0))

    def _drafts(self, request: Request) -> list[Draft]:
        return [Draft(request, index, self.tokenizer, self._ends) for index in range(request.n)]

    def _check_length(self, tokens: int) -> None:
        if self._context and tokens >= self._context:
            limit = self._context
            raise ProviderError(f"the prompt has {tokens} tokens, and the model takes {limit}")

    def _trim(self) -> None:
        """Forget the oldest images first, and then the text after the newest."""
        while sum(prefix.bytes for prefix in self._prefixes.values()) > self._max_bytes:
            if len(self._prefixes) == 1:
                next(iter(self._prefixes.values())).forget_text()
                return
            self._prefixes.popitem(last=False)


def _starts(tokens: list[int], start: tuple[int, ...]) -> bool:
    return len(tokens) > len(start) and tuple(tokens[: len(start)]) == start


def _reply(drafts: Sequence[Draft], input_tokens: int, cached: int) -> Reply:
    written = sum(len(draft.tokens) for draft in drafts)
    return Reply([draft.completion() for draft in drafts], input_tokens, written, cached)


def _best_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cpu":  # emulated bfloat16 is many times slower than float32
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    emulated = device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.float16 if emulated else torch.bfloat16


@contextmanager
def _bars_on_a_terminal_only() -> Iterator[None]:
    """That is what tqdm takes `disable=None` to mean."""
    previous = set_tqdm_hook(lambda bar, args, options: bar(*args, **{"disable": None, **options}))
    try:
        yield
    finally:
        set_tqdm_hook(previous)
