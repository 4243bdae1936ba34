"""Fit a call to what one model can do, and remember what it turns out not to."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

from .._answers import verdicts, without_thinking
from .._provider import Completion, Message, Profile, Reply, Request, SendAgain
from ..errors import ProviderError
from ..images import Picture
from .call import Call, Outcome, Sample, SampleUsage
from .fix import Changes, Fix, changed
from .job import Job
from .overflow import make_room, silent_overflow, smaller_images, stated_overflow
from .plainer import Plainer
from .refusals import named_fix
from .tokens import estimate
from .tools import Translator, at_seen_size

log = logging.getLogger("asynctree")

_MAX_FIXES = 12
_QUESTIONS_REMEMBERED = 1024
_UNSUITABLE = (
    "the first token of a verdict was neither Yes nor No, so the verdict was stated in words. "
    "If this judge thinks first, turn its thinking off or choose another judge"
)


class Fitter:
    """Turns jobs into requests that one model takes, and its replies into samples."""

    def __init__(self, name: str, profile: Profile) -> None:
        self.name = name
        self.profile = profile
        self.plainer = Plainer()
        self._by_question: dict[tuple[str, ...], Fix] = {}
        self._misfiles = False
        self._gave_logprobs = False
        self._most_choices = 1

    def per_request(self, call: Call) -> int:
        return self.profile.n if call.temperature > 0 else 1  # vLLM refuses greedy batches

    async def request(self, job: Job) -> Request:
        if self._by_question and not job.fixes:
            known = self._by_question.get(_question(job.call))
            job.fixes += [known] if known else []
        profile = self.profile
        for fix in job.fixes:
            profile = changed(profile, fix.changes)
        return await _request(job, profile)

    def take_refusal(self, job: Job, request: Request, error: ProviderError) -> bool:
        """Note on the job what to change. False if it is not to be sent again at once."""
        if isinstance(error, SendAgain):
            return True
        if error.fatal or len(job.fixes) >= _MAX_FIXES:
            return False
        if fix := self._remedy(error, request, job.fixes):
            job.fixes.append(fix)
        return bool(fix) and not error.retry

    def read(self, job: Job, request: Request, reply: Reply, seconds: float) -> list[Outcome]:
        """The reply's samples, or none if it shows that the job must be asked in another way."""
        self._remember(job, request, reply)
        if job.call.offer:
            reply = Translator(job, job.call.offer, request).reply(reply)
        if fix := self._second_try(job, request, reply):
            job.fixes.append(fix)
            return []
        call, completions = job.call, reply.completions
        if self._misfiles and request.body:
            completions = [_refiled(one) for one in completions]
        if _needs_room(call, request, completions):
            self._learn({"thinking": True, "thinking_off": {}})
            return []
        first = completions[0].first_token
        if call.verdict and request.logprobs and not self._readable(first):
            job.call, job.note = replace(call, verdict="stated"), _UNSUITABLE if first else None
            return []
        self._notice_ignored(call, request, reply)
        bill, note = self._bill(call, reply, seconds), _note(job)
        return [_read(call, request, one, note, bill) for one in completions[: request.n]]

    def _remedy(self, error: ProviderError, request: Request, earlier: list[Fix]) -> Fix | None:
        said = str(error).lower()
        if not error.retry and (overflow := stated_overflow(said, request)):
            return make_room(overflow, request, earlier)
        if error.retry or not (fix := named_fix(said, request)):
            return self.plainer.guess(error, request, earlier)
        swapped = any("length_field" in one.changes for one in earlier)
        return None if swapped and "length_field" in fix.changes else fix

    def _remember(self, job: Job, request: Request, reply: Reply) -> None:
        """Only after a success, since an error can name a field that is not at fault."""
        if changes := self.plainer.succeeded(request, job.fixes):
            self._learn(changes)
        for fix in job.fixes:
            if fix.holds_for == "model" and not fix.blames:
                self._learn(fix.changes)
            elif fix.holds_for == "question" and not silent_overflow(request, reply):
                if len(self._by_question) >= _QUESTIONS_REMEMBERED:
                    self._by_question.clear()
                self._by_question[_question(job.call)] = fix

    def _second_try(self, job: Job, request: Request, reply: Reply) -> Fix | None:
        """What to change if the context cut the reply short, or its words may be misfiled."""
        if overflow := silent_overflow(request, reply):
            shrunk = any(fix.holds_for == "question" for fix in job.fixes)
            return None if shrunk else smaller_images(overflow, request, ())
        # vLLM may file a whole reply as reasoning. Thinking that was cut short looks the same.
        if self._misfiles or not request.body:
            return None
        for one in filter(_only_reasoning, reply.completions):
            if one.finish == "stop" and request.stop:
                return Fix({"stop": False}, "call")
            is_verdict = job.call.verdict and verdicts.from_logprobs(one.first_token or ())
            self._misfiles |= one.finish == "stop" or bool(is_verdict)
        return None

    def _learn(self, changes: Changes) -> None:
        profile = changed(self.profile, changes)
        if profile != self.profile:
            learned = {name: getattr(profile, name) for name in changes}
            log.info("%s: carrying on with %s", self.name, learned)
            self.profile = profile

    def _readable(self, first_token: Sequence[tuple[str, float | None]] | None) -> bool:
        """Whether the logprobs hold a verdict. Stop asking a server that never gives any."""
        self._gave_logprobs |= first_token is not None
        if not self._gave_logprobs:
            self._learn({"logprobs": 0})
        return verdicts.from_logprobs(first_token or ()) is not None

    def _notice_ignored(self, call: Call, request: Request, reply: Reply) -> None:
        choices = len(reply.completions)
        self._most_choices = max(self._most_choices, choices)
        if self._most_choices < request.n:
            self._learn({"n": self._most_choices})
        if not call.verdict and (reply.output_tokens or 0) > 2 * choices * request.max_tokens:
            self._learn({"length_field": "max_tokens"})  # Ollama knows only the older one

    def _bill(self, call: Call, reply: Reply, seconds: float) -> SampleUsage:
        return SampleUsage(
            input_tokens=reply.input_tokens or 0,
            output_tokens=math.ceil((reply.output_tokens or 0) / len(reply.completions)),
            cached_tokens=reply.cached_tokens,
            cache_write_tokens=reply.cache_write_tokens,
            per_request=self.per_request(call),
            seconds=round(seconds, 2),
            cost=reply.cost and reply.cost / len(reply.completions),
        )


def _question(call: Call) -> tuple[str, ...]:
    """What all the calls of one search open with: its images, and the text after them."""
    return tuple(one if isinstance(one, str) else one.key for one in _opening(call.messages[0]))


def _opening(first: Message) -> tuple[str | Picture, ...]:
    """All up to the text that follows the last image."""
    images = [index for index, part in enumerate(first.parts) if isinstance(part, Picture)]
    return first.parts[: max(images, default=-1) + 2]


def _note(job: Job) -> str | None:
    if not job.fixes:
        return job.note
    latest = {tuple(fix.changes): fix.note for fix in job.fixes}
    return "; ".join(filter(None, [job.note, *latest.values()])) or None


def _only_reasoning(completion: Completion) -> bool:
    return bool(completion.reasoning) and not completion.text.strip()


def _refiled(completion: Completion) -> Completion:
    if not _only_reasoning(completion):
        return completion
    return replace(completion, text=completion.reasoning, thought=False)


async def _request(job: Job, profile: Profile) -> Request:
    """The call with only those features that the profile allows."""
    call = job.call
    thinks = _thinks(call, profile)
    tunable = profile.sampling_while_thinking or not thinks
    by_logprobs = call.verdict == "logprobs" and profile.logprobs and not thinks
    messages, max_tokens, logprobs = call.messages, job.room or call.max_tokens, 0
    if by_logprobs:
        max_tokens, logprobs = profile.verdict_tokens, profile.logprobs
    elif call.verdict:
        last = messages[-1]
        messages = (*messages[:-1], Message(last.role, (*last.parts, f" {call.if_stated}")))
    elif call.logprob and not thinks:
        logprobs = min(profile.logprobs, 1)
    # Some servers report logprobs after temperature. At 1 that changes nothing.
    sampling = {"temperature": 1.0 if by_logprobs else call.temperature, "top_p": call.top_p}
    allowed = {name: sampling[name] for name in sampling if tunable and name in profile.sampling}
    schema = call.schema if profile.json_schema else None
    if call.offer:
        messages = await at_seen_size(messages, profile)
    request = Request(
        messages=await _fit(messages, profile),
        max_tokens=min(max_tokens + thinks * profile.thinking_tokens, profile.max_reply_tokens),
        n=min(len(job.keys), profile.n),
        temperature=allowed.get("temperature"),
        top_p=allowed.get("top_p"),
        seed=job.seed if "seed" in profile.sampling else None,
        # Both would act on the thinking and not on the reply.
        stop=call.stop if profile.stop and not thinks else (),
        prefill=call.prefill if profile.prefill and not (thinks or schema) else "",
        schema=schema,
        logprobs=logprobs,
        body={} if thinks else profile.thinking_off,
        shared=_shared_parts(messages[0], profile) if job.repeated else None,
        profile=profile,
    )
    return Translator(job, call.offer, request).request() if call.offer else request


def _shared_parts(first: Message, profile: Profile) -> int | None:
    """The images and the text after them, if they are long enough for the service to cache."""
    shared = _opening(first)
    return len(shared) if profile.cache_from and estimate(shared) >= profile.cache_from else None


async def _fit(messages: tuple[Message, ...], profile: Profile) -> tuple[Message, ...]:
    """Shrink each image to the limits. Of too many, the oldest tool images are left out."""
    counts = [sum(isinstance(part, Picture) for part in message.parts) for message in messages]
    if counts[0] > profile.max_images:
        raise ProviderError(
            f"the question has {counts[0]} images, and the limit is {profile.max_images}"
        )
    surplus = sum(counts) - profile.max_images
    fitted = []
    for index, message in enumerate(messages):
        parts: list[str | Picture] = []
        for part in message.parts:
            if isinstance(part, str):
                parts.append(part)
            elif index > 0 and surplus > 0:
                surplus -= 1
                parts.append("[image left out]")
            else:
                parts.append(await part.fit(profile.max_side, profile.max_image_bytes))
        fitted.append(Message(message.role, tuple(parts)))
    return tuple(fitted)


def _thinks(call: Call, profile: Profile) -> bool:
    return profile.thinking and not (call.verdict and profile.thinking_off)


def _needs_room(call: Call, request: Request, completions: Sequence[Completion]) -> bool:
    """Whether a model that was not expected to think ran out of reply while thinking."""
    first_token_only = call.verdict and request.logprobs

    def starved(one: Completion) -> bool:
        reply = without_thinking(one.text)
        if one.thought or reply != one.text.strip():
            return one.finish == "length" or (not reply and one.finish == "stop")
        # Hidden thinking leaves no text at all. A space is the start of a reply.
        return not one.text and one.finish == "length" and not first_token_only

    return not _thinks(call, request.profile) and any(map(starved, completions))


def _read(
    call: Call, request: Request, completion: Completion, note: str | None, bill: SampleUsage
) -> Sample:
    # A lone surrogate is valid in JSON, but cannot be stored or printed.
    text = completion.text.encode(errors="replace").decode()
    if not text.lstrip().startswith(request.prefill):  # llama.cpp repeats the prefill
        text = request.prefill + text
    written, text = text, without_thinking(text)
    if completion.finish not in ("stop", "length"):
        return Sample(text, completion.finish, note=note, bill=bill)
    if call.verdict and request.logprobs:
        yes, no = verdicts.from_logprobs(completion.first_token or ()) or (None, None)
        return Sample(text, yes=yes, no=no, method="logprobs", note=note, bill=bill)
    if call.verdict:
        if completion.finish == "length" and not verdicts.opens_with_verdict(text):
            return Sample(text, "length", note=note, bill=bill)
        yes, no = verdicts.from_words(text) or (None, None)
        return Sample(text, yes=yes, no=no, method="stated", note=note, bill=bill)
    logprob = completion.logprob
    usable = logprob is not None and math.isfinite(logprob) and text == written.strip()
    logprob = logprob if usable else None
    return Sample(text, completion.finish, logprob, note=note, bill=bill, turn=completion.turn)
