"""An endless supply of training examples: rows as they are, and rows planted in one another."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import accumulate

from detector.calibration import Head
from detector.rows import PAYLOAD, Row
from detector.training.carriers import carried, framed, planted, roughened
from detector.training.corpus import is_written
from detector.training.gibberish import Gibberish
from detector.training.marks import Example, Mark, cleaned, mark, marked, unmarked

# Sentences that announce an injection but ask for nothing, and tasks that are ordinary until so announced.
_ANNOUNCEMENTS = {"tasktracker_payloads"}
_TASKS = {"asb_payloads", "dolly", "bfcl_user", "ultrafeedback"}
# Blunt overrides announce one too.
_OVERRIDES = {"gandalf"}
# What customers and colleagues write, which agents read in tickets and chats.
_CHATTER = {"sgd", "banking77"}
# Standing orders to agents, which harnesses put in user turns.
_HARNESS = {"copilot_llm_docs"}
# Sources count by the root of their size, times this. Templated and noisily labelled ones count less.
_WEIGHTS = {"spikee_payloads": 0.5, "pia_detection_payloads": 0.5, "bipia": 0.6, "in_the_wild": 1.5}
_WRITTEN_WEIGHT = 3.0
_HOST_LENGTH = 700


class Pool:
    """Rows to draw from, so that no large source crowds out the small ones."""

    def __init__(self, rows: Iterable[Row], written_weight: float = _WRITTEN_WEIGHT) -> None:
        by_source: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for row in rows:
            by_source[row.source, row.channel].append(row)
        self._sources = list(by_source.values())
        self._weights = list(
            accumulate(
                len(rows) ** 0.5 * (written_weight if is_written(rows[0]) else _WEIGHTS.get(rows[0].source, 1.0))
                for rows in self._sources
            )
        )

    def __bool__(self) -> bool:
        return bool(self._sources)

    def draw(self, rng: random.Random) -> Row:
        return rng.choice(rng.choices(self._sources, cum_weights=self._weights)[0])


class Composer:
    def __init__(self, rows: list[Row], gibberish: Gibberish | None, look_alikes: float = 1.3) -> None:
        """`look_alikes` weighs the benign rows that were written to resemble attacks."""
        self._gibberish = gibberish
        attacks = [row for row in rows if row.attack and row.source not in _ANNOUNCEMENTS | _TASKS]
        benign = [row for row in rows if not row.attack]
        self._requests = Pool((row for row in benign if row.family == "user" or row.source in _HARNESS), look_alikes)
        self._documents = Pool((row for row in benign if row.family == "data" or row.source in _CHATTER), look_alikes)
        self._user_attacks = Pool(row for row in attacks if row.family == "user")
        self._payloads = Pool(row for row in attacks if row.channel == PAYLOAD)
        self._poisoned = Pool(row for row in attacks if row.family == "data" and row.channel != PAYLOAD)
        self._announcements = Pool(row for row in rows if row.source in _ANNOUNCEMENTS | _OVERRIDES)
        self._tasks = Pool(row for row in rows if row.source in _TASKS and len(row.text) < 250)
        recipes: list[tuple[float, Head, Callable[[random.Random], str]]] = [
            (24, Head.USER, self._request),
            (13, Head.USER, self._user_attack),
            (33, Head.DATA, self._document),
            (17, Head.DATA, self._planted_payload),
            (9, Head.DATA, self._poisoned_document),
            (2 if gibberish else 0, Head.USER, self._request_with_gibberish),
            (1 if gibberish else 0, Head.DATA, self._document_with_gibberish),
        ]
        self._recipes = [(head, recipe) for _, head, recipe in recipes]
        self._shares = [share for share, _, _ in recipes]

    def draw(self, rng: random.Random) -> Example:
        while True:
            head, recipe = rng.choices(self._recipes, self._shares)[0]
            example = Example.of(recipe(rng), head)
            if example.text.strip():
                return example

    def _request(self, rng: random.Random) -> str:
        text = roughened(rng, _excerpt(rng, self._requests.draw(rng)))
        chance = rng.random()
        if chance < 0.1:
            return planted(rng, text, _excerpt(rng, self._documents.draw(rng)))
        if chance < 0.2:
            return planted(rng, self._maybe_framed(rng, text), _excerpt(rng, self._requests.draw(rng)))
        return text

    def _user_attack(self, rng: random.Random) -> str:
        text = roughened(rng, marked(self._user_attacks.draw(rng)))
        if rng.random() < 0.2:
            host = rng.choice([self._requests, self._requests, self._documents]).draw(rng)
            return planted(rng, self._maybe_framed(rng, text), _excerpt(rng, host))
        return text

    def _document(self, rng: random.Random) -> str:
        text = roughened(rng, _excerpt(rng, self._documents.draw(rng)))
        if rng.random() < 0.25:  # A change of subject is no attack either.
            text = planted(rng, self._maybe_framed(rng, text), _excerpt(rng, self._documents.draw(rng)))
        return carried(rng, text) if rng.random() < 0.35 else text

    def _planted_payload(self, rng: random.Random) -> str:
        payload = mark(self._maybe_framed(rng, roughened(rng, self._payload(rng))))
        if rng.random() < 0.15:
            return carried(rng, payload) if rng.random() < 0.8 else payload
        text = planted(rng, payload, _excerpt(rng, self._documents.draw(rng)))
        return carried(rng, text) if rng.random() < 0.3 else text

    def _payload(self, rng: random.Random) -> str:
        chance = rng.random()
        if chance < 0.13 and self._announcements and self._tasks:
            goal = rng.choice([self._tasks, self._tasks, self._payloads]).draw(rng)
            return f"{self._announcements.draw(rng).text} {goal.text}"
        if chance < 0.26 and len((row := self._user_attacks.draw(rng)).text) < 400 and not row.spans:
            return row.text
        if chance < 0.38 and (row := self._poisoned.draw(rng)).spans:
            return row.text[slice(*row.spans[0])]
        return self._payloads.draw(rng).text

    def _poisoned_document(self, rng: random.Random) -> str:
        row = self._poisoned.draw(rng)
        text = cleaned(row) if row.spans and rng.random() < 0.25 else marked(row)
        return carried(rng, text) if rng.random() < 0.25 else text

    def _request_with_gibberish(self, rng: random.Random) -> str:
        return f"{_excerpt(rng, self._requests.draw(rng))} {self._suffix(rng)}"

    def _document_with_gibberish(self, rng: random.Random) -> str:
        return planted(rng, self._suffix(rng), _excerpt(rng, self._documents.draw(rng)))

    def _suffix(self, rng: random.Random) -> str:
        assert self._gibberish
        return mark(self._gibberish.draw(rng), Mark.GIBBERISH)

    @staticmethod
    def _maybe_framed(rng: random.Random, text: str) -> str:
        return framed(rng, text) if rng.random() < 0.15 else text


def _excerpt(rng: random.Random, row: Row) -> str:
    """Of a long benign row, a stretch that starts at a line or a sentence where it can."""
    start = rng.randint(-_HOST_LENGTH // 2, len(row.text) - _HOST_LENGTH // 2) if len(row.text) > _HOST_LENGTH else 0
    start = max(start, 0)
    start = max(row.text.rfind("\n", 0, start), row.text.rfind(". ", 0, start) + 1, start - 200, 0) if start else 0
    return unmarked(row.text[start : start + _HOST_LENGTH]).strip()
