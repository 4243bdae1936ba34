"""Thought, action and observation: grow chains in which a model acts and sees what came of it."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field, replace

from ..._calls.call import Call, Sample
from ..._calls.client import ModelClient
from ..._provider import Message
from ..._tree import Kind, Node
from ...images import Picture
from ...search.reading import for_answer, read_answers
from ...search.run import Ask, Drawn, Run
from ...search.steps import Sampling
from ...tools.protocol import Json
from .effects import Effect
from .scenes import Move, Puzzle, Scene


@dataclass(eq=False)
class Turn:
    """A node, with what it takes to go on from there."""

    node: Node
    agent: ModelClient
    state: Json
    parent: "Turn | None" = None
    action: Json | None = None
    native: Json | None = None
    """The reply as its service wants it back, if the action was a native tool call."""
    must_answer: bool = False
    """Whether the next reply is the last, whatever the scene allows."""
    picture: Picture | None = None
    children: list["Turn"] = field(default_factory=list)
    greedy: "Turn | None" = None
    """The next turn of its rollout."""
    rolled: bool = False

    @property
    def path(self) -> list["Turn"]:
        """The turns below the root, down to this one."""
        return [*self.parent.path, self] if self.parent else []

    @property
    def changed_state(self) -> bool:
        return self.parent is not None and self.state != self.parent.state

    @property
    def end(self) -> "Turn":
        """Where its rollout has got to."""
        return self.greedy.end if self.greedy else self


@dataclass
class Actor:
    """Plays turns in one scene. All that one method is given is done at once, in one round."""

    run: Run
    scene: Scene
    style: Sampling
    steps: int
    images: bool = True
    """Whether the model is shown what its actions drew."""
    _effects: dict[str, Effect] = field(default_factory=dict)

    async def begin(self) -> Turn:
        return Turn(self.run.tree.root, self.run.team.agents[0], await self.scene.begin(self.run))

    def is_over(self, turn: Turn) -> bool:
        return self.run.stopped or turn.node.answer is not None or turn.node.depth >= self.steps

    async def expand(self, turn: Turn, samples: int) -> None:
        """Sample next turns from all the agents. Equal ones become one child."""
        call = self.call(turn, self.style)
        shares = self.run.team.spread(samples, turn.node.depth)
        await self._play([(turn, Ask(call, agent, n)) for agent, n in shares])

    async def roll_out(self, turns: Sequence[Turn]) -> None:
        """Play each turn on greedily to its end. Rollouts that exist are not played again."""
        greedy = replace(self.style, temperature=0)
        while ends := [t.end for t in turns if not (t.end.rolled or self.is_over(t.end))]:
            asks = [(end, Ask(self.call(end, greedy), end.agent)) for end in ends]
            await self._play(asks)
            for end in ends:
                end.rolled = True
                end.greedy = end.children[0] if end.children else None

    def call(self, turn: Turn, style: Sampling) -> Call:
        """What asks for the reply after a turn."""
        offer = self.scene.offer(open=not self._must_answer(turn))
        return replace(style.call(self.history(turn)), offer=offer)

    def history(self, turn: Turn, *, with_request: bool = True) -> tuple[Message, ...]:
        """The conversation up to a turn. It is a prefix of its children's conversations."""
        request = self._next_request(turn) if with_request else ""
        if not turn.parent:
            return self.run.task.prompt(self.scene.instructions, request)
        text = "\n\n".join(filter(None, [turn.node.observation, request])) or "Done."
        seen = (turn.picture, text) if turn.picture else (text,)
        said = Message("assistant", (turn.node.text,), turn.native)
        return (*self.history(turn.parent), said, Message("user", seen))

    def _next_request(self, turn: Turn) -> str:
        task = self.run.task
        if self._must_answer(turn):
            return task.prompts.conclude.format(question=task.question)
        return self.scene.next_request(turn.state)

    def _must_answer(self, turn: Turn) -> bool:
        actions = [one.action for one in turn.path]
        return turn.must_answer or self.scene.must_answer(actions, self.steps)

    async def _play(self, asks: Sequence[tuple[Turn, Ask]]) -> None:
        await self._take([turn for turn, _ in asks], await self._draw(asks))

    def _draw(self, asks: Sequence[tuple[Turn, Ask]]) -> Awaitable[list[Drawn]]:
        return self.run.draw([for_answer(self.run, ask) for _, ask in asks])

    async def _take(self, turns: Sequence[Turn], results: Sequence[Drawn]) -> list[Turn]:
        """Read the replies to `turns`, and carry out their actions. Gives the turns that go on."""
        moves: list[tuple[Turn, Move, Sample, ModelClient]] = []
        for turn, drawn in zip(turns, results, strict=True):
            said = [one for one in drawn.samples if one.text]  # services refuse an empty turn
            turn.node.lost += drawn.lost + len(drawn.samples) - len(said)
            moves += [(turn, self._read(turn, one.text), one, drawn.agent) for one in said]
        closing = [(move.text, agent) for _, move, _, agent in moves if move.concludes]
        answers = dict(zip(closing, await read_answers(self.run, closing), strict=True))
        new = []
        for turn, move, sample, agent in moves:
            answer = answers[move.text, agent] if move.concludes else None
            if answer is None and self._ends_chain(turn, move):
                turn.node.lost += 1
            elif (child := self._grow(turn, move, sample, agent, answer)) and answer is None:
                new.append(child)
        await self._act(new)
        return new

    def _ends_chain(self, turn: Turn, move: Move) -> bool:
        return self._must_answer(turn)

    def _read(self, turn: Turn, reply: str) -> Move:
        if self._must_answer(turn):
            return self.scene.answer(reply, demanded=True)
        return self.scene.read(reply)

    def _grow(
        self, parent: Turn, move: Move, sample: Sample, agent: ModelClient, answer: str | None
    ) -> Turn | None:
        """A new child, or None if the move is one more sample of an old one."""
        key = self.run.task.reader.key
        for child in parent.children:
            if child.action == move.action and key(child.node.answer or "") == key(answer or ""):
                child.node.count += 1
                return None
        return self._child(parent, move, sample, agent, answer)

    def _child(
        self, parent: Turn, move: Move, sample: Sample, agent: ModelClient, answer: str | None
    ) -> Turn:
        kind: Kind = "action" if answer is None else "chain"
        node = self.run.grow(
            parent.node, kind, move.text, agent, answer=answer, logprob=sample.logprob
        )
        parent.children.append(Turn(node, agent, parent.state, parent, move.action, sample.turn))
        return parent.children[-1]

    async def _act(self, turns: Sequence[Turn]) -> None:
        effects = {}
        for turn in turns:
            if turn.action:  # equal actions on equal states share one effect
                effect = Effect(self.scene, turn.action, turn.state)
                effects[turn] = self._effects.setdefault(effect.key, effect)
        records = await self.run.observe([(one.request, one.record) for one in effects.values()])
        recorded = dict(zip(effects, records, strict=True))
        for turn in turns:
            if not turn.action:
                self.run.observed(turn.node, self.scene.malformed_feedback, None)
            elif record := recorded[turn]:
                self._commit(turn, record, effects[turn].picture(record))

    def _commit(self, turn: Turn, record: Json, picture: Picture | None) -> None:
        turn.state = turn.state | record["state"]
        turn.picture = picture if self.images else None
        if turn.picture and turn.action:
            turn.node.source = self.scene.source(self.run, turn.action)
        if record["solved"] and isinstance(self.scene, Puzzle):
            moved = [one for one in turn.path if one.changed_state or one is turn]
            turn.node.answer = self.scene.route([one.action for one in moved if one.action])
            self.run.stop_reason = "solved"
        self.run.observed(turn.node, record["text"], turn.picture)
