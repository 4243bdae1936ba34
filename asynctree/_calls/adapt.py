"""Fit a call to what one model can do, and remember what it turns out not to."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._answers import verdicts, without_thinking
from .._provider import Completion, Message, Profile, Reply, Request
from ..errors import ProviderError
from ..images import Picture
from .call import Call, Outcome, Sample, SampleUsage
from .job import Job
from .refusals import profile_fix
from .tokens import estimate

log = logging.getLogger("asynctree")

_MAX_FIXES = 12
_UNSUITABLE = (
    "the first token of a verdict was neither Yes nor No, so the verdict was stated in words. "
    "If this judge thinks first, turn its thinking off or choose another judge"
)


class Fitter:
    """Turns jobs into requests that one model takes, and its replies into samples."""

    def __init__(self, name: str, profile: Profile) -> None:
        self.name = name
        self.profile = profile
        self._gave_logprobs = False
        self._most_choices = 1

    def per_request(self, call: Call) -> int:
        return self.profile.n if call.temperature > 0 else 1  # vLLM refuses greedy batches

    async def request(self, job: Job) -> Request:
        profile = self.profile
        for fix in job.fixes:
            profile = profile.model_copy(update=fix)
        return await _request(job, profile)

    def take_refusal(self, job: Job, request: Request, error: ProviderError) -> bool:
        """Note on the job what the error says to change. False if there is nothing to try."""
        fix = profile_fix(error, request)
        swaps_back = "length_field" in fix and any("length_field" in one for one in job.fixes)
        if not fix or swaps_back or len(job.fixes) >= _MAX_FIXES:
            return False
        job.fixes.append(fix)
        return True

    def read(self, job: Job, request: Request, reply: Reply, seconds: float) -> list[Outcome]:
        """The reply's samples, or none if it shows that the job must be asked in another way."""
        while job.fixes:  # only now: an error can name a field that is not at fault
            self._learn(job.fixes.pop(0))
        call = job.call
        if _needs_room(call, request, reply.completions):
            self._learn({"thinking": True, "thinking_off": {}})
            return []
        first = reply.completions[0].first_token
        if call.verdict and request.logprobs and not self._readable(first):
            job.call, job.note = replace(call, verdict="stated"), _UNSUITABLE if first else None
            return []
        self._notice_ignored(call, request, reply)
        bill = self._bill(call, reply, seconds)
        return [_read(call, request, one, job.note, bill) for one in reply.completions[: request.n]]

    def _learn(self, changes: dict[str, Any]) -> None:
        if "n" in changes:
            changes = {**changes, "n": min(changes["n"], self.profile.n)}
        if any(getattr(self.profile, name) != value for name, value in changes.items()):
            log.info("%s: carrying on with %s", self.name, changes)
            self.profile = self.profile.model_copy(update=changes)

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
    return Request(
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


def _shared_parts(first: Message, profile: Profile) -> int | None:
    """The images and the text after them, if they are long enough for the service to cache."""
    count = 1 + next((i for i, part in enumerate(first.parts) if isinstance(part, str)), 0)
    long_enough = profile.cache_from and estimate(first.parts[:count]) >= profile.cache_from
    return count if long_enough else None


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
            return not reply or one.finish == "length"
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
    text = without_thinking(text)
    if call.verdict and request.logprobs:
        yes, no = verdicts.from_logprobs(completion.first_token or ()) or (None, None)
        return Sample(text, yes=yes, no=no, method="logprobs", note=note, bill=bill)
    if call.verdict:
        if completion.finish == "length" and not verdicts.opens_with_verdict(text):
            return Sample(text, "length", note=note, bill=bill)
        yes, no = verdicts.from_words(text) or (None, None)
        return Sample(text, yes=yes, no=no, method="stated", note=note, bill=bill)
    logprob = completion.logprob
    usable = logprob is not None and math.isfinite(logprob) and text == completion.text.strip()
    return Sample(text, completion.finish, logprob if usable else None, note=note, bill=bill)
