"""Thought, action and observation: grow chains in which a model acts and sees what came of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..._calls.client import ModelClient
from ..._provider import Message
from ..._tree import Kind, Node
from ...images import Picture
from ...search.reading import read_answers
from ...search.run import Ask, Run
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
        call = self.style.call(self.history(turn))
        shares = self.run.team.spread(samples, turn.node.depth)
        await self._play([(turn, Ask(call, agent, n)) for agent, n in shares])

    async def roll_out(self, turns: Sequence[Turn]) -> None:
        """Play each turn on greedily to its end. Rollouts that exist are not played again."""
        greedy = replace(self.style, temperature=0)
        while ends := [t.end for t in turns if not (t.end.rolled or self.is_over(t.end))]:
            asks = [(end, Ask(greedy.call(self.history(end)), end.agent)) for end in ends]
            await self._play(asks)
            for end in ends:
                end.rolled = True
                end.greedy = end.children[0] if end.children else None

    def history(self, turn: Turn, *, with_request: bool = True) -> tuple[Message, ...]:
        """The conversation up to a turn. It is a prefix of its children's conversations."""
        request = self._next_request(turn) if with_request else ""
        if not turn.parent:
            return self.run.task.prompt(self.scene.instructions, request)
        text = "\n\n".join(filter(None, [turn.node.observation, request])) or "Done."
        seen = (turn.picture, text) if turn.picture else (text,)
        said = Message("assistant", (turn.node.text,))
        return (*self.history(turn.parent), said, Message("user", seen))

    def _next_request(self, turn: Turn) -> str:
        task = self.run.task
        if self._must_answer(turn):
            return task.prompts.conclude.format(question=task.question)
        return self.scene.next_request(turn.state)

    def _must_answer(self, turn: Turn) -> bool:
        return self.scene.must_answer([one.action for one in turn.path], self.steps)

    async def _play(self, asks: Sequence[tuple[Turn, Ask]]) -> None:
        moves: list[tuple[Turn, Move, ModelClient]] = []
        results = await self.run.draw([ask for _, ask in asks])
        for (turn, _), drawn in zip(asks, results, strict=True):
            texts = [one.text for one in drawn.samples if one.text]  # services refuse an empty turn
            turn.node.lost += drawn.lost + len(drawn.samples) - len(texts)
            moves += [(turn, self._read(turn, text), drawn.agent) for text in texts]
        closing = [(move.text, agent) for _, move, agent in moves if move.concludes]
        answers = dict(zip(closing, await read_answers(self.run, closing), strict=True))
        new = []
        for turn, move, agent in moves:
            answer = answers[move.text, agent] if move.concludes else None
            if answer is None and self._must_answer(turn):
                turn.node.lost += 1
            elif (child := self._grow(turn, move, agent, answer)) and answer is None:
                new.append(child)
        await self._act(new)

    def _read(self, turn: Turn, reply: str) -> Move:
        if self._must_answer(turn):
            return self.scene.answer(reply, demanded=True)
        return self.scene.read(reply)

    def _grow(
        self, parent: Turn, move: Move, agent: ModelClient, answer: str | None
    ) -> Turn | None:
        """A new child, or None if the move is one more sample of an old one."""
        key = self.run.task.reader.key
        for child in parent.children:
            if child.action == move.action and key(child.node.answer or "") == key(answer or ""):
                child.node.count += 1
                return None
        kind: Kind = "action" if answer is None else "chain"
        node = self.run.grow(parent.node, kind, move.text, agent, answer=answer)
        parent.children.append(Turn(node, agent, parent.state, parent, move.action))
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
        if record["solved"] and isinstance(self.scene, Puzzle):
            moved = [one for one in turn.path if one.changed_state or one is turn]
            turn.node.answer = self.scene.route([one.action for one in moved if one.action])
            self.run.stop_reason = "solved"
        self.run.observed(turn.node, record["text"], turn.picture)
